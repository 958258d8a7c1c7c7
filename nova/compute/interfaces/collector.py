# SPDX-License-Identifier: Apache-2.0

"""The collector's three threads, and what each does in one turn.

One sweeps and visits. One cuts dead ports off, and calls no hypervisor, so
that a hung guest cannot keep another's port on the network. One writes the
records and the status, so that a hung service and a hung disk stay apart.
"""

from __future__ import annotations

import threading
import time

from oslo_service import periodic_task

from nova.compute.interfaces import activity
from nova.compute.interfaces import isolation
from nova.compute.interfaces import leftovers
from nova.compute.interfaces import plan
from nova.compute.interfaces import report
from nova.compute.interfaces import resources
from nova.compute.interfaces import state as collector_state
from nova.compute.interfaces import status
from nova.compute.interfaces import sweep
from nova.compute.interfaces import visit
from nova.compute import resource_tracker
import nova.conf
from nova.network import neutron
from nova.network import port_presence
from nova.virt import driver as virt_driver
from nova.virt import switch
from nova.virt import vif_records

CONF = nova.conf.CONF

# A long status is costly to write. After one, wait a second for each so many
# ports that it lists, so that the cost per second does not grow with them.
PORTS_PER_SECOND_OF_REST = 50


class Collector:

    def __init__(self, host: str, driver: virt_driver.ComputeDriver,
                 network_api: neutron.API,
                 rt: resource_tracker.ResourceTracker,
                 state: collector_state.State,
                 ports: port_presence.Ports) -> None:
        self._host = host
        self._state = state
        self._files = report.Files(host)
        self._sweep = sweep.Sweep(driver, state, ports, self._files)
        self._isolation = isolation.Isolation(
            state, switch.Switch(driver.get_ovsdb), ports)
        port_leftovers = leftovers.Leftovers(
            driver, network_api, rt, state,
            resources.Resources(rt.reportclient, ports, state))
        self._visitor = visit.Visitor(
            host, driver, state, ports, port_leftovers, self._files)
        # False for a driver that cannot tell whether a guest has a NIC.
        self.is_enabled = False

        # When each thread will wake by itself, if it is at rest.
        self._awaited_visit: float | None = None
        self._awaited_check: float | None = None

        self._checking = activity.Loop('port-isolator', self._check)

        # Only the working thread uses these.
        self._working = activity.Loop('port-collector', self._work)
        self._next_sweep = 0.0
        self._settings: plan.Settings | None = None
        self._sweep_outage = activity.Outage('check for deleted ports')
        self._orders_outage = activity.Outage("read the operator's requests")

        # Only the holder of the write lock uses these.
        self._writing = activity.Loop('port-reporter', self._write)
        self._write_lock = threading.Lock()
        self._status_taken_at = float('-inf')
        self._status_rest = 0
        self._disk_outage = activity.Outage(
            'update the VIF records or their status')

    def enable(self) -> None:
        self._state.loaded(vif_records.load(self._host))
        self.is_enabled = True

    def start(self) -> None:
        self._writing.start()
        if self.is_enabled:
            self._working.start()
            self._checking.start()

    def stop(self) -> None:
        self._working.stop()
        self._checking.stop()
        if self._writing.is_started:
            self._writing.stop()
            self._write()

    def wake(self) -> None:
        """Have each thread take a turn."""
        self._checking.wake()
        self._working.wake()
        self._writing.wake()

    def state_changed(self) -> None:
        """Wake each thread that the change has given something to do."""
        if self._state.next_visit() != self._awaited_visit:
            self._working.wake()
        if self._state.next_check() != self._awaited_check:
            self._checking.wake()
        if self._state.has_unsaved():
            self._writing.wake()

    def may_look(self) -> bool:
        """Tell whether to look for the ports that no event has reported."""
        return self.is_enabled and (
            CONF.compute.orphaned_interface_action != 'noop')

    # The working thread

    def _work(self) -> float | None:
        """Take one turn. Only one visit fits in it, so that nothing starves.

        :returns: the seconds until there is more to do
        """
        self._awaited_visit = None
        self._sweep_if_due()

        settings = self._read_settings()
        if settings != self._settings:
            self._settings = settings
            self._state.settings_changed()

        due = self._state.begin_visit()
        if due:
            self._state.end_visit(due, self._visitor.visit(due, settings))

        self._awaited_visit = self._state.next_visit()
        return self._end_turn(self._awaited_visit)

    def _end_turn(self, next_turn: float | None) -> float | None:
        self.state_changed()
        self._writing.wake()
        return None if next_turn is None else next_turn - time.monotonic()

    def _read_settings(self) -> plan.Settings:
        limit = CONF.compute.orphaned_interface_limit
        return plan.Settings(
            log_only=CONF.compute.orphaned_interface_action != 'reap',
            held=self._files.is_held(),
            over_limit=limit >= 0 and self._state.doubtful_ports() > limit)

    def _sweep_interval(self) -> int | None:
        interval = (CONF.compute.orphaned_interface_interval or
                    int(periodic_task.DEFAULT_INTERVAL))
        return interval if self.may_look() and interval > 0 else None

    def _sweep_if_due(self) -> None:
        orders = None
        with activity.swallow_errors(self._orders_outage.report):
            orders = self._files.take_orders()
            self._orders_outage.end()

        interval = self._sweep_interval()
        now = time.monotonic()
        if interval and CONF.periodic_enable and now >= self._next_sweep:
            self._next_sweep = now + interval
            orders = orders or report.Orders()
        if orders and self.may_look():
            self._run_sweep(orders)

    def _run_sweep(self, orders: report.Orders) -> None:
        ports = 0
        errors: list[Exception] = []
        with activity.swallow_errors(errors.append):
            ports = self._sweep.run(orders)
            self._isolation.run(
                self._state.all_records(), self._read_settings())

        if errors:
            self._sweep_outage.report(errors[0])
        else:
            self._sweep_outage.end()
        self._state.sweep_ended(status.LastSweep(
            finished_at=time.time(), ports=ports,
            outcome='failed' if errors else 'ok',
            error=repr(errors[0]) if errors else None))

    # The isolating thread

    def _check(self) -> float | None:
        self._awaited_check = None
        with activity.swallow_errors():
            self._sweep.look_at_new_ports()
        self._isolation.run(self._state.take_exposed(), self._read_settings())

        self._awaited_check = self._state.next_check()
        return self._end_turn(self._awaited_check)

    # The writing thread

    def _write(self) -> float | None:
        """:returns: the seconds until the status is due, if it was put off"""
        # stop() calls this too, and must not wait if the thread hangs.
        if not self._write_lock.acquire(timeout=1):
            return None
        try:
            delay = self._status_delay()
            with activity.swallow_errors(self._disk_outage.report):
                errors = self._save_records()
                if not delay:
                    self._write_status()
                if errors:
                    raise errors[0]
                if not delay:
                    self._disk_outage.end()
            return delay or None
        finally:
            self._write_lock.release()

    def _save_records(self) -> list[OSError]:
        """Write what has changed. What fails is tried again next time."""
        errors = []
        for key, record in self._state.unsaved():
            try:
                vif_records.save(self._host, key, record)
            except OSError as exc:
                errors.append(exc)
            else:
                self._state.saved(key, record)
        return errors

    def _status_delay(self) -> float:
        if not self._writing.is_started:
            return 0
        # In the middle of a backlog, each visit would change the status again.
        now = time.monotonic()
        next_visit = self._state.next_visit()
        is_busy = next_visit is not None and next_visit <= now
        rest = activity.TICK if is_busy else self._status_rest
        return max(self._status_taken_at + rest - now, 0)

    def _write_status(self) -> None:
        pending = self._state.pending()
        self._status_taken_at = time.monotonic()
        self._status_rest = min(
            len(pending) // PORTS_PER_SECOND_OF_REST, activity.TICK)
        self._files.write_status(
            stopped=not self._writing.is_started,
            sweep=status.Sweep(
                action=CONF.compute.orphaned_interface_action,
                interval=self._sweep_interval(),
                limit=CONF.compute.orphaned_interface_limit,
                held=self._files.is_held(),
                last=self._state.last_sweep()),
            counters=self._state.counters(),
            pending=pending)
