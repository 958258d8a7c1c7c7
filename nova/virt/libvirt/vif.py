# Only our members of Nova's libvirt VIF driver. They are copied in by name.
# SPDX-License-Identifier: Apache-2.0

"""series/11-records: tell the collector what is plugged on this host."""

from nova.network import model as network_model
from nova import objects
from nova.virt import driver as virt_driver


class LibvirtGenericVIFDriver:

    listener: 'virt_driver.VIFListener | None' = None

    def _report_plugging(
        self, instance: 'objects.Instance', vif: network_model.VIF,
    ) -> None:
        if self.listener:
            self.listener.plugging(instance.uuid, vif)

    def _report_plugged(
        self, instance: 'objects.Instance', vif: network_model.VIF,
    ) -> None:
        self._report_plugging(instance, vif)

    def _report_unplugged(
        self, instance: 'objects.Instance', vif: network_model.VIF,
    ) -> None:
        if self.listener:
            self.listener.unplugged(instance.uuid, vif)
