# SPDX-License-Identifier: Apache-2.0

"""Guests that take their time, and what libvirt does when calls overlap."""

import copy

import eventlet
from lxml import etree

from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.fixtures import libvirt_nics
from nova.virt.libvirt import event
from tests.judge import simulation

# How long a guest takes to let a NIC go. Nova waits for 160 s.
SECONDS = {'quick': 0, 'slow': 31.7, 'late': 171.3, 'deaf': None}
# The key in SECONDS for each server's id.
moods = {}


class Domain(libvirt_nics.Domain):

    _release_on_resume = ()
    _is_aborted = False

    def _require_running(self):
        self._affected(fakelibvirt.VIR_DOMAIN_AFFECT_LIVE)

    def _ask_guest(self, nic):
        seconds = SECONDS[moods.get(self.UUIDString(), 'quick')]
        if seconds == 0:
            self._release(nic)
        elif seconds:
            simulation.spawn(simulation.CONTROLLER, None, lambda: (
                eventlet.sleep(seconds), self._release(nic)))

    def _release(self, nic):
        if self._state == fakelibvirt.VIR_DOMAIN_PAUSED:
            self._release_on_resume += (nic,)
        elif self.live and nic in self.live.nics:
            self.live.nics.remove(nic)
            self._connection.driver.emit_event(event.DeviceRemovedEvent(
                self.UUIDString(), nic.find('alias').get('name')))

    def _detach_from(self, flags, find):
        for definition in self._affected(flags):
            if definition is self.live:
                self._ask_guest(find(definition))
            else:
                definition.nics.remove(find(definition))

    def detachDeviceFlags(self, xml, flags):
        self._detach_from(
            flags, lambda among: among.find(etree.fromstring(xml)))

    def detachDeviceAlias(self, alias, flags=0):
        def find(among):
            for nic in among.nics:
                if nic.find('alias').get('name') == alias:
                    return nic
            raise libvirt_nics._error(
                fakelibvirt.VIR_ERR_DEVICE_MISSING, 'no such alias')

        self._detach_from(flags, find)

    def attachDeviceFlags(self, xml, flags):
        simulation.hold('hotplug')
        super().attachDeviceFlags(xml, flags)
        simulation.hold('hotplugged')

    def createWithFlags(self, flags):
        simulation.hold('start')
        super().createWithFlags(flags)

    def resume(self):
        super().resume()
        nics, self._release_on_resume = self._release_on_resume, ()
        for nic in nics:
            self._release(nic)

    def managedSave(self, flags):
        self._require_running()
        super().managedSave(flags)

    def managedSaveRemove(self, flags=0):
        self.saved = None

    def migrateToURI3(self, dconnuri, params, flags):
        """The job is libvirtd's, and goes on if nova-compute dies."""
        self._is_aborted = False
        simulation.spawn(simulation.CONTROLLER, simulation.request(),
                         self._migrate, dconnuri, params, flags).wait()

    def _migrate(self, dconnuri, params, flags):
        simulation.hold('copy')
        # Else the order of threads decides which poll of Nova's sees the end.
        eventlet.sleep(0.2)
        self._require_running()
        if self._is_aborted or simulation.request().verb == 'failed-migrate':
            self.fail_job()
        else:
            super().migrateToURI3(dconnuri, params, flags)

    def abortJob(self):
        self._is_aborted = True

    def jobStats(self, flags=0):
        """Tell of a failure once, or each later migration fails too."""
        stats = super().jobStats(flags)
        if stats['type'] == fakelibvirt.VIR_DOMAIN_JOB_FAILED:
            self._job_type = fakelibvirt.VIR_DOMAIN_JOB_NONE
        return stats

    def isPersistent(self):
        return not self._transient

    def undefineFlags(self, flags):
        """A running domain outlasts its definition."""
        if self.live:
            self._transient, self.persistent = True, copy.deepcopy(self.live)
        else:
            super().undefineFlags(flags)


def _define(real, connection, xml):
    """Defining a running domain changes only what its next start uses."""
    former = connection._vms.get(etree.fromstring(xml).findtext('name'))
    domain = real(connection, xml)
    if former is None or not former.live:
        return domain
    former.persistent, former._transient = domain.persistent, False
    connection._vms[former.name()] = former
    return former


def install():
    fakelibvirt.Domain = Domain
    simulation.wrap(fakelibvirt.Connection, 'defineXML', _define)
