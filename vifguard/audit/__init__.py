# SPDX-License-Identifier: Apache-2.0

"""Compare a compute host's guests and switch with Neutron."""
