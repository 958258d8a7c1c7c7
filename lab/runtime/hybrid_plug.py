# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""A firewall_driver for Neutron's agent that gives each port a bridge.

Nova plugs such a port as it does under iptables_hybrid. Nothing is filtered.
"""

from neutron.agent import firewall


class Firewall(firewall.NoopFirewallDriver):
    OVS_HYBRID_PLUG_REQUIRED = True
