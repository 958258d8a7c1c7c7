# SPDX-License-Identifier: Apache-2.0

"""Start, configure and stop the cloud."""
