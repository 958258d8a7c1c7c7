# SPDX-License-Identifier: Apache-2.0

"""Print, as JSON, what Nova's libvirt driver makes of each type of port.

It runs in a process of its own, since importing the driver is slow and sets
up Nova's global state.
"""

import json
import sys
from unittest import mock

from nova import exception
from nova import objects

objects.register_all()

from nova.network import model  # noqa: E402
from nova.network import os_vif_util  # noqa: E402
from nova.virt.libvirt import vif as libvirt_vif  # noqa: E402
import os_vif  # noqa: E402

# All that any type requires of binding:vif_details.
DETAILS = {
    'vlan': '7', 'profileid': 'profile', 'macvtap_source': 'eth0',
    'macvtap_mode': 'vepa', 'physical_interface': 'eth0',
    'vhostuser_mode': 'server', 'vhostuser_socket': '/run/socket'}
VARIANTS = {
    'ovs': [{}, {'ovs_hybrid_plug': True}, {'ovs_create_tap': True}],
    'vhostuser': [
        {}, {'vhostuser_ovs_plug': True}, {'vhostuser_vrouter_plug': True},
        {'vhostuser_ovs_plug': True, 'vhostuser_fp_plug': True}]}


def constants(prefix):
    return [value for name, value in vars(model).items()
            if name.startswith(prefix)]


def describe(port, vif_type, vnic_type, details):
    vif = model.VIF(
        id=port['id'], address=port['mac_address'], type=vif_type,
        vnic_type=vnic_type, details={**DETAILS, **details},
        devname='tap' + port['id'][:11], delegate_create=True,
        profile={'pci_slot': '0000:01:00.1'},
        qbg_params=model.VIF8021QbgParams('1', '1', '1', port['id']),
        network=model.Network(
            id=port['id'], bridge='br-int', interface='eth0', mtu=1500))
    driver = libvirt_vif.LibvirtGenericVIFDriver(
        mock.Mock(get_vdpa_device_path=lambda address: '/dev/vhost-vdpa-0'))
    config = driver.get_config(
        objects.Instance(uuid=port['device_id']), vif,
        objects.ImageMeta.from_dict({}),
        objects.Flavor(vcpus=1, extra_specs={}), 'kvm')
    plugged = os_vif_util.nova_to_osvif_vif(vif)
    return {
        'binding': {
            'binding:vif_type': vif_type, 'binding:vnic_type': vnic_type,
            'binding:vif_details': details},
        'xml': config.to_xml(),
        'plugin': plugged and plugged.plugin,
        'detached_to_suspend':
            vnic_type in model.VNIC_TYPES_DIRECT_PASSTHROUGH}


def main():
    os_vif.objects.register_all()
    port = json.loads(sys.argv[1])
    kinds = []
    for vif_type in constants('VIF_TYPE_'):
        for vnic_type in constants('VNIC_TYPE_'):
            for details in VARIANTS.get(vif_type, [{}]):
                try:
                    kinds.append(describe(port, vif_type, vnic_type, details))
                except (NotImplementedError, exception.NovaException):
                    pass  # Nova cannot give a guest such a port.
    json.dump(kinds, sys.stdout)


if __name__ == '__main__':
    main()
