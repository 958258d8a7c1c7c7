# SPDX-License-Identifier: Apache-2.0

"""Collect what a deleted port leaves behind once Nova's own code has run.

plan.py says when a NIC is removed, and leftovers.py how to add a leftover.
Nothing in this package writes to Neutron, or waits for a guest.
"""
