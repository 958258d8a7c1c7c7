# Only our members of Nova's base driver. They are copied into it by name.
# SPDX-License-Identifier: Apache-2.0

from collections.abc import Callable
import typing as ty

from nova.network import model as network_model
from nova import objects
from nova.virt import switch


class VIFListener(ty.Protocol):
    """What a driver tells about the VIFs on its host."""

    def plugging(self, instance_uuid: str, vif: network_model.VIF) -> None:
        """The driver is about to plug the VIF. It may say so again after."""

    def unplugged(self, instance_uuid: str, vif: network_model.VIF) -> None:
        """The driver has unplugged the VIF."""

    def undefining(self, instance_uuid: str) -> None:
        """The driver is about to remove the guest from this host."""


class ComputeDriver:

    # series/07-uncached-nic

    def get_vif_from_guest(
        self, instance: 'objects.Instance', port_id: str,
    ) -> 'network_model.VIF | None':
        """Describe the NIC that the guest has for a deleted port.

        :returns: A VIF that has just enough for detach_interface(), or None
            if the guest has no such NIC or the driver cannot tell.
        """
        return None

    # series/11-records: what the collector needs, in a full install only

    def register_vif_listener(self, listener: VIFListener) -> None:
        """Report what is plugged on this host.

        A driver that has this must have the next nine methods too.
        """
        raise NotImplementedError()

    def has_guest(self, instance_uuid: str) -> bool:
        """Tell whether the guest is on this host. Raise if it is not known."""
        raise NotImplementedError()

    def may_have_vif(
        self,
        instance: 'objects.Instance',
        vif: network_model.VIF,
        others: 'list[network_model.VIF]',
    ) -> bool:
        """Tell whether the guest has a NIC that may be the VIF's.

        :param others: the instance's other VIFs, whose NICs do not count
        """
        raise NotImplementedError()

    def request_vif_removal(
        self,
        instance: 'objects.Instance',
        vif: network_model.VIF,
        others: 'list[network_model.VIF]',
        is_unchanged: 'Callable[[], bool]',
    ) -> None:
        """Ask the guest for the VIF's NIC, and return without waiting.

        :param is_unchanged: call it between finding the NIC and asking for
            it. If it returns False, do not ask.
        """
        raise NotImplementedError()

    def unplug_leftover_vif(
        self, instance: 'objects.Instance', vif: network_model.VIF,
    ) -> None:
        """Unplug a VIF that no guest has. The instance has only a uuid."""
        raise NotImplementedError()

    def restore_vif_devices(
        self, instance: 'objects.Instance', vif: network_model.VIF,
    ) -> bool:
        """Let a guest start with an unplugged VIF's NIC, but not use it.

        :returns: whether the VIF must then be unplugged again
        """
        raise NotImplementedError()

    def update_vif_metadata(
        self, instance: 'objects.Instance', removed_port_id: str,
    ) -> None:
        """Take a port off the hypervisor's list of the guest's ports."""
        raise NotImplementedError()

    def get_guest_pci_addresses(
        self, instance: 'objects.Instance',
    ) -> 'set[str]':
        """Return the host PCI devices that the guest has."""
        raise NotImplementedError()

    def guess_vif(
        self,
        row: 'objects.VirtualInterface',
        example: 'network_model.VIF | None',
    ) -> network_model.VIF:
        """Return a VIF for a port that has only a VirtualInterface left.

        :param example: an ordinary OVS port of this host, if it has one
        """
        raise NotImplementedError()

    def get_ovsdb(self) -> 'switch.OVSDB | None':
        """Return the Open vSwitch that this driver plugs into, if any."""
        raise NotImplementedError()
