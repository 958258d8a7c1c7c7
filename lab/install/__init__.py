# SPDX-License-Identifier: Apache-2.0

"""Fetch and build what the cloud is made of."""
