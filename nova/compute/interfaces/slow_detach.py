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

"""Finish a detach for which the guest was too slow."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib

from nova.compute.interfaces import manager
from nova import objects
from nova.virt import vif_records

Stage = vif_records.Stage


def register(interfaces: manager.InterfaceManager) -> None:
    finishers = interfaces.teardown.finishers
    finishers[Stage.REMOVING] = finishers[Stage.DETACHING]


@contextlib.contextmanager
def finished_later(
    interfaces: manager.InterfaceManager, instance: objects.Instance,
    port_id: str,
) -> Iterator[None]:
    """Surround the driver's detach.

    The driver unplugs the port even if the guest keeps the NIC. The port then
    looks attached but is dead, so the teardown keeps asking the guest. A hard
    reboot plugs the port again, which calls the detach off.
    """
    if not interfaces.sees_every_plug:
        yield
        return
    # Already now, since the service may die halfway.
    interfaces.records.reach(instance.uuid, port_id, Stage.REMOVING)
    try:
        yield
    except Exception:
        begun = _has_begun(interfaces, instance, port_id)
        interfaces.records.reach(
            instance.uuid, port_id, Stage.REMOVING if begun else None)
        raise


def _has_begun(
    interfaces: manager.InterfaceManager, instance: objects.Instance,
    port_id: str,
) -> bool:
    """Tell whether a detach that failed is known to have broken the NIC."""
    record = interfaces.records.get(instance.uuid, port_id)
    vif = record and record.vif
    with contextlib.suppress(Exception):
        return bool(record and vif and (
            record.unplugged or not interfaces.nics.has(instance, vif)))
    return False
