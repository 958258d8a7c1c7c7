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

"""Remove the NICs of deleted ports from libvirt guests."""

from __future__ import annotations

import typing as ty

from oslo_log import log as logging

from nova.compute import power_state
import nova.conf
from nova import context as nova_context
from nova import exception
from nova.i18n import _
from nova.network import model as network_model
from nova import objects
from nova.pci import utils as pci_utils
from nova.virt.libvirt import config as vconfig
from nova.virt.libvirt import unrecorded_nics
from nova.virt import nics

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)


def _pci_slot(vif: network_model.VIF) -> str | None:
    return (vif['profile'] or {}).get('pci_slot')


def _lost_its_vf(instance: objects.Instance, vif: network_model.VIF) -> bool:
    """Tell whether the VIF names a VF that may be in other hands by now.

    Detaching or unplugging it would then hit the new user.
    """
    slot = _pci_slot(vif)
    if not slot or vif['vnic_type'] in network_model.VNIC_TYPES_ACCELERATOR:
        return False
    other_requests = {
        request.request_id for request in instance.pci_requests.requests
        if request.alias_name or request.requester_id not in (vif['id'], None)}
    return not any(
        device.address == slot and device.request_id not in other_requests
        for device in instance.pci_devices)


class LibvirtNICs(nics.NICs):

    records_plugs = True

    def remove(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str,
    ) -> None:
        unrecorded_nics.adopt(self, context, instance, port_id)
        vif = self.records.get_vif(instance.uuid, port_id)
        if vif is None or _lost_its_vf(instance, vif):
            return
        if self.in_guest(instance, vif):
            self.driver.detach_interface(context, instance, vif)
        else:
            self.driver.vif_driver.unplug(instance, vif)
        # The driver takes a failure to find the device for success, and finds
        # none if the binding has changed since the guest was started.
        if (self.in_guest(instance, vif) or
                self.has_stray_mac(instance, port_id, vif['address'])):
            raise exception.DeviceDetachFailed(
                device=vif['address'],
                reason=_('It is still in the guest. Hard reboot the instance '
                         'to remove it.'))

    def was_overlooked(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> bool:
        guest = self.driver._host.get_guest(instance)
        if guest.is_active() and guest.get_power_state(
                self.driver._host) not in (power_state.RUNNING,
                                           power_state.PAUSED):
            # The driver means to leave such a live definition alone.
            return False
        return self.in_guest(instance, vif)

    def abandon(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> None:
        # Its VFs were freed when it left.
        if not _pci_slot(vif):
            self.driver.vif_driver.unplug(instance, vif)

    def unplug_leftovers(
        self, instance: objects.Instance,
        network_info: network_model.NetworkInfo,
    ) -> None:
        """Unplug what a guest that is going away has beyond network_info."""
        for record in self.records.of(instance.uuid):
            vif = record.vif
            if any(known['id'] == record.port_id for known in network_info):
                continue
            try:
                if vif is not None and not _lost_its_vf(instance, vif):
                    self.driver.vif_driver.unplug(instance, vif)
                self.records.unplugged(instance.uuid, record.port_id)
            except Exception as exc:
                LOG.warning('Could not unplug leftover port %(port)s: '
                            '%(error)s',
                            {'port': record.port_id, 'error': exc},
                            instance=instance)

    def update_metadata(self, instance: objects.Instance) -> None:
        try:
            guest = self.driver._host.get_guest(instance)
        except exception.InstanceNotFound:
            return
        # The driver's own updates reach only one of the two definitions.
        guest.set_metadata(self._metadata(instance),
                           persistent=guest.has_persistent_configuration(),
                           live=guest.is_active())

    def _metadata(self, instance: objects.Instance) -> ty.Any:
        described = self.driver.get_instance_driver_metadata(
            instance, instance.get_network_info())
        return self.driver._get_guest_config_meta(described)

    def pci_addresses(self, instance: objects.Instance) -> set[str]:
        addresses = set()
        for dev in self.devices(instance):
            if isinstance(dev, vconfig.LibvirtConfigGuestHostdevPCI):
                addresses.add(pci_utils.get_pci_address(*(
                    part.removeprefix('0x') for part in
                    (dev.domain, dev.bus, dev.slot, dev.function))))
            elif getattr(dev, 'net_type', None) == 'hostdev':
                addresses.add(dev.source_dev)
        return addresses

    def devices(self, instance: objects.Instance) -> list[ty.Any]:
        """Return the devices of the live and the persistent definition."""
        try:
            guest = self.driver._host.get_guest(instance)
        except exception.InstanceNotFound:
            return []
        # Not get_all_devices(), which reports an error as an empty guest.
        devices = []
        for inactive in (False, True):
            config = vconfig.LibvirtConfigGuest()
            config.parse_str(guest.get_xml_desc(dump_inactive=inactive))
            devices += config.devices
        return devices

    def config(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> ty.Any:
        return self.driver.vif_driver.get_config(
            instance, vif, instance.image_meta, instance.flavor,
            CONF.libvirt.virt_type)

    def _live_twins(
        self, instance: objects.Instance, port_id: str, mac: str,
    ) -> list[ty.Any]:
        """Return the configs of healthy NICs that share this port's MAC."""
        vifs = [record.vif for record in self.records.of(instance.uuid)
                if record.port_id != port_id and not record.gone]
        return [self.config(instance, vif) for vif in vifs
                if vif is not None and vif['address'] == mac]

    def in_guest(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> bool:
        config = self.config(instance, vif)
        # A macvtap NIC is known only by its MAC and its source, so it can
        # look just like that of the port that has replaced it.
        if config in self._live_twins(instance, vif['id'], vif['address']):
            return False
        return any(config == device for device in self.devices(instance))

    def has_stray_mac(
        self, instance: objects.Instance, port_id: str, mac: str,
    ) -> bool:
        """Tell whether a NIC has this MAC and is no healthy port's."""
        twins = self._live_twins(instance, port_id, mac)
        return any(getattr(device, 'mac_addr', None) == mac and
                   not any(twin == device for twin in twins)
                   for device in self.devices(instance))
