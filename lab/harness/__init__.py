# SPDX-License-Identifier: Apache-2.0

"""Act on the running cloud, hold it at a stage, and look inside it."""
