# SPDX-License-Identifier: Apache-2.0

"""See to it that a dead port carries no traffic, whatever its guest does.

Under ML2/OVS a port that the agent never wired has no VLAN, and hears every
project on the integration bridge. So this does not wait for the instance to be
at rest, as a visit does. It can afford that because it touches only the port's
entry in Open vSwitch. The tap and a hybrid plug's bridge stay, and a guest can
still be started, moved or resumed with them.

A port that has a proof is taken off its bridge. One that is only missing is
put on the dead VLAN, if it has no VLAN. That needs no proof: such a port has
never worked, and the agent's wiring of a port replaces the dead VLAN.
"""

from __future__ import annotations

from collections.abc import Iterable
import functools

from oslo_log import log as logging

from nova.compute.interfaces import activity
from nova.compute.interfaces import plan
from nova.compute.interfaces import proof
from nova.compute.interfaces import state as collector_state
from nova.compute.interfaces import status
from nova.network import port_presence
from nova.virt import switch as virt_switch
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

Wiring = status.Wiring


class Isolation:

    def __init__(self, state: collector_state.State,
                 switch: virt_switch.Switch,
                 ports: port_presence.Ports) -> None:
        self._state = state
        self._switch = switch
        self._ports = ports
        self._outage = activity.Outage('cut a dead port off in Open vSwitch')

    def run(self, records: Iterable[vif_records.Record],
            settings: plan.Settings) -> None:
        """Cut off those of the ports that are dead. What fails is retried."""
        suspects = [record for record in records if self._is_suspect(record)]
        if not suspects:
            return
        with activity.swallow_errors(functools.partial(self._retry, suspects)):
            in_switch = self._switch.guest_ports()
            # Neutron can fail for one port, which must not hold up the rest.
            results = [
                self._try_to_isolate(record, in_switch, settings)
                for record in suspects]
            if all(results):
                self._outage.end()

    def _try_to_isolate(self, record: vif_records.Record,
                        in_switch: dict[vif_records.Key, virt_switch.Port],
                        settings: plan.Settings) -> bool:
        with activity.swallow_errors(functools.partial(self._retry, [record])):
            self._isolate(record, in_switch.get(record.key), settings)
            return True
        return False

    def _is_suspect(self, record: vif_records.Record) -> bool:
        if record.unplugged or not record.may_be_dead:
            return False
        vif = record.vif
        if vif:
            return virt_switch.has_port_for(vif)
        # A host that has no OVS port may have no Open vSwitch to ask.
        return self._state.uses_switch()

    def _retry(self, records: list[vif_records.Record],
               exc: Exception) -> None:
        self._outage.report(exc)
        for record in records:
            self._state.still_exposed(record, activity.TICK)

    def _isolate(self, record: vif_records.Record,
                 port: virt_switch.Port | None,
                 settings: plan.Settings) -> None:
        if port is None:
            if record.is_blank:
                self._state.found_unplugged(record)
        elif port.is_removable and not plan.brake(record, settings):
            self._remove(record, port)
        elif port.is_on_dead_vlan:
            self._state.wiring_changed(record.key, Wiring.DEAD_VLAN)
        elif not port.is_untagged:
            self._state.wiring_changed(record.key, None)
        elif plan.operator_brake(record, settings):
            self._report_untagged(record)
        else:
            self._put_on_dead_vlan(record, port)

    def _remove(self, record: vif_records.Record,
                port: virt_switch.Port) -> None:
        dead = proof.judge(self._ports, record.port_id, record.proof)
        if dead is None:
            # That may be a lagging replica. Ask until the proof is withdrawn.
            self._state.still_exposed(record, activity.TICK)
        elif self._switch.remove(port):
            LOG.info('Took deleted port %s off its OVS bridge (proof: %s)',
                     record.port_id, dead.proof.value,
                     instance_uuid=record.instance_uuid)
            self._state.wiring_changed(record.key, Wiring.REMOVED)
            self._state.count(status.Counter.PORTS_CUT_OFF)

    def _put_on_dead_vlan(self, record: vif_records.Record,
                          port: virt_switch.Port) -> None:
        # If the port has returned, the agent may be wiring it at this moment.
        if self._ports.exists(record.port_id):
            return
        if self._switch.put_on_dead_vlan(port):
            LOG.warning('Port %s is missing and had no VLAN, so it is now on '
                        'the dead VLAN', record.port_id,
                        instance_uuid=record.instance_uuid)
            self._state.wiring_changed(record.key, Wiring.DEAD_VLAN)
            self._state.count(status.Counter.PORTS_CUT_OFF)

    def _report_untagged(self, record: vif_records.Record) -> None:
        if self._state.progress(record.key).wiring is not Wiring.UNTAGGED:
            LOG.warning('Port %s is missing and has no VLAN, so it hears '
                        'other projects. It is left so, because the collector '
                        'is held or only logs', record.port_id,
                        instance_uuid=record.instance_uuid)
        self._state.wiring_changed(record.key, Wiring.UNTAGGED)
