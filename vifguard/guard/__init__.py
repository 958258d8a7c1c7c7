# SPDX-License-Identifier: Apache-2.0

"""A Neutron service plugin that keeps attached ports with their servers.

This package runs inside Neutron's API, and only there.
"""
