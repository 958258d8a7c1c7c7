# SPDX-License-Identifier: Apache-2.0

"""A firewall_driver for Neutron's agent that gives each port a bridge.

Nova plugs such a port as it does under iptables_hybrid. Nothing is filtered.
"""

from neutron.agent import firewall


class Firewall(firewall.NoopFirewallDriver):
    OVS_HYBRID_PLUG_REQUIRED = True
