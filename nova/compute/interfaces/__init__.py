# SPDX-License-Identifier: Apache-2.0

"""Collect what a deleted port leaves behind once Nova's own code has run.

proof.py decides that a port is dead, and plan.py what may be removed now.
Nothing in this package writes to Neutron, or waits for a guest.
"""
