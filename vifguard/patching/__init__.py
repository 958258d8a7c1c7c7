# SPDX-License-Identifier: Apache-2.0

"""Put the fix into a Nova tree, take it out again, or export it."""
