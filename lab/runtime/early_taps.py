# SPDX-License-Identifier: Apache-2.0

"""Let ML2/OVS's ovs_create_tap work on the userspace datapath too.

With that option, os-vif makes a port's tap before QEMU starts. The agent of a
migration's destination can then wire the port while the source waits for it.
Neutron 29 heeds the option only on the kernel datapath, which the lab lacks.
"""

import typing as ty

from neutron.plugins.ml2.drivers.openvswitch.mech_driver import (
    mech_openvswitch)
from oslo_config import cfg


def allow() -> None:
    driver = mech_openvswitch.OpenvswitchMechanismDriver
    original = driver.get_vif_details

    def get_vif_details(*arguments: ty.Any) -> ty.Any:
        details = original(*arguments)
        if (cfg.CONF.OVS_DRIVER.ovs_create_tap and
                not details.get('ovs_hybrid_plug')):
            details['ovs_create_tap'] = True
        return details

    driver.get_vif_details = get_vif_details
