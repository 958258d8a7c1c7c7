# SPDX-License-Identifier: Apache-2.0

"""Collect what a deleted port leaves behind once Nova's own code has run.

hooks.py turns Nova's calls into transitions of state.py, and collector.py has
the loop that acts on them. plan.py says when a NIC is removed, and
leftovers.py how to add a kind of leftover.

Nothing in this package writes to Neutron, or waits for a guest.
"""
