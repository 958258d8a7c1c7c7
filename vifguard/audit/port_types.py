# SPDX-License-Identifier: Apache-2.0

"""What Nova's libvirt driver makes on a host for each type of port."""

from vifguard.audit import model
from vifguard.audit import neutron

# These reach the guest as a <hostdev>, which is no NIC to libvirt.
_HOSTDEV_VIF_TYPES = ('hostdev_physical', 'ib_hostdev')
_HOSTDEV_VNIC_TYPES = ('direct-physical', 'accelerator-direct-physical')
# Nova takes these from a guest before it suspends it.
_DETACHED_VNIC_TYPES = (
    'accelerator-direct', 'direct', 'remote-managed', 'vdpa')
_UNBOUND_VIF_TYPES = ('binding_failed', 'unbound')
# The vNIC type that each type of <interface> usually comes from.
_USUAL_VNIC_TYPES = {'hostdev': 'direct', 'direct': 'macvtap', 'vdpa': 'vdpa'}
# With any other VIF type, Nova makes the same NIC for every vNIC type.
_VIF_TYPES_WITH_A_CHOICE = (
    '802.1qbh', 'agilio_ovs', 'hw_veb', 'ovs', 'vrouter', *_UNBOUND_VIF_TYPES)
_VF_VNIC_TYPES = ('direct', 'remote-managed')


def is_unbound(port: neutron.Port) -> bool:
    return port.get('binding:vif_type') in _UNBOUND_VIF_TYPES


def needs_nic(port: neutron.Port, guest: model.Guest) -> bool:
    """Tell whether the guest should have an <interface> for its port now."""
    if neutron.is_migrating(port):
        return False  # A live migration unplugs VFs for as long as it runs.
    if port.get('device_owner', '').startswith(('trunk:', 'network:')):
        return False
    vnic_type = port.get('binding:vnic_type')
    if (port.get('binding:vif_type') in _HOSTDEV_VIF_TYPES or
            vnic_type in _HOSTDEV_VNIC_TYPES):
        return False
    return vnic_type not in _DETACHED_VNIC_TYPES or (
        guest.running and not guest.held)


def usual_vnic_type(nic: model.Nic) -> str:
    return _USUAL_VNIC_TYPES.get(nic.kind, 'normal')


def fits(port: neutron.Port, nic: model.Nic) -> bool:
    """Tell whether a port of this vNIC type can have such a NIC."""
    if port.get('binding:vif_type') not in _VIF_TYPES_WITH_A_CHOICE:
        return True
    vnic_type = port['binding:vnic_type']
    if nic.kind == 'hostdev':
        return vnic_type in (*_VF_VNIC_TYPES, 'accelerator-direct')
    if nic.kind == 'vdpa':
        return vnic_type == 'vdpa'
    return vnic_type not in (*_VF_VNIC_TYPES, 'vdpa')


def needs_ovs_port(port: neutron.Port) -> bool:
    """Tell whether os-vif's ovs plugin connects the port's NIC."""
    vif_type = port.get('binding:vif_type')
    if vif_type == 'vhostuser':
        details = port.get('binding:vif_details') or {}
        return bool(
            details.get('vhostuser_ovs_plug') and
            not details.get('vhostuser_fp_plug'))
    # The switch of a remote-managed port is on the card, not on the host.
    vnic_type = port.get('binding:vnic_type')
    if vif_type == 'agilio_ovs':
        return vnic_type not in (
            'direct', 'remote-managed', 'virtio-forwarder')
    return vif_type == 'ovs' and vnic_type != 'remote-managed'
