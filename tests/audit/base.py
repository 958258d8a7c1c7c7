# SPDX-License-Identifier: Apache-2.0

"""A host to audit that needs neither libvirt nor OVS."""

import contextlib
import io
import json
import pathlib
import random
import sys
from unittest import mock

import fixtures
from prometheus_client import parser as prometheus_parser
import testtools

from tests.audit import standins
from vifguard.audit import command
from vifguard.audit import model
from vifguard.audit import switch
from vifguard import cli

NO_DOMAIN = 42
# Why a domain is paused.
BY_USER, FOR_MIGRATION = 1, 2


class LibvirtError(Exception):
    def get_error_code(self):
        return self.args[0]


class Domain:
    """A virDomain. Set live or persistent to None to take that XML away."""

    def __init__(self, uuid, name, ports):
        self.uuid = uuid
        self.name = name
        self.ports = ports
        self.nova = True
        self.paused = None
        self.live = [standins.nic_xml(port) for port in ports]
        self.persistent = list(self.live)
        self.metadata = [port['id'] for port in ports]

    def add_nic(self, xml):
        self.live.append(xml)
        self.persistent.append(xml)

    def drop_nic(self):
        self.live.pop()
        self.persistent.pop()

    def UUIDString(self):
        return self.uuid

    def state(self):
        return 'paused', self.paused

    def XMLDesc(self, inactive):
        return standins.domain_xml(
            self.uuid, self.name, self.persistent if inactive else self.live,
            self.metadata, self.nova)


def connection(domains, hostname=standins.HOST):
    """Return a virConnect. Its flags for a listing are predicates."""
    return mock.Mock(
        getHostname=lambda: hostname,
        listAllDomains=lambda flag: list(filter(flag or None, domains)))


class AuditTestCase(testtools.TestCase):
    """Runs the whole command on a host with one healthy server, self.vm."""

    def setUp(self):
        super().setUp()
        self.rng = random.Random(0)
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.useFixture(fixtures.EnvironmentVariable('HOME', str(self.folder)))
        self.useFixture(fixtures.EnvironmentVariable('no_proxy', '127.0.0.1'))
        self.useFixture(fixtures.FakeLogger())
        self.cloud = self.useFixture(standins.Cloud())
        self.conf = self.folder / 'nova.conf'
        self.conf.write_text(self.cloud.nova_conf())

        self.domains = []
        self.set_up_libvirt()
        pyroute2 = mock.MagicMock(NetlinkError=OSError)
        self.set_module('pyroute2', pyroute2)
        self.netlink = pyroute2.IPRoute().__enter__()
        self.netlink.link_lookup.return_value = []

        self.plugs = []
        self.switch_class = self.useFixture(
            fixtures.MockPatchObject(switch, 'Switch')).mock
        self.switch = self.switch_class.return_value
        self.switch.plugs.side_effect = lambda: list(self.plugs)
        self.switch.remove.side_effect = self.plugs.remove
        self.switch.cut_off.side_effect = self.cut_off
        self.switch.network_ids.return_value = set()
        self.switch.has_port.return_value = False
        self.switch.chassis.return_value = ''
        self.switch.hostname.return_value = ''

        # What happens on the host during each wait between two looks.
        self.meanwhile = []
        self.sleep = self.useFixture(
            fixtures.MockPatch('vifguard.audit.auditor.time')).mock.sleep
        self.sleep.side_effect = (
            lambda seconds: self.meanwhile and self.meanwhile.pop(0)())

        self.vm = self.boot('web')
        self.port = self.vm.ports[-1]

    def set_up_libvirt(self):
        self.libvirt = mock.Mock(
            libvirtError=LibvirtError, VIR_ERR_NO_DOMAIN=NO_DOMAIN,
            VIR_DOMAIN_XML_INACTIVE=2, VIR_DOMAIN_PAUSED_USER=BY_USER,
            VIR_CONNECT_LIST_DOMAINS_INACTIVE=lambda each: each.live is None,
            VIR_CONNECT_LIST_DOMAINS_PAUSED=lambda each: each.paused,
            VIR_CONNECT_LIST_DOMAINS_TRANSIENT=(
                lambda each: each.persistent is None))
        self.libvirt.openAuth.return_value = connection(self.domains)
        self.set_module('libvirt', self.libvirt)

    def set_module(self, name, module):
        if name in sys.modules:
            self.addCleanup(sys.modules.__setitem__, name, sys.modules[name])
        else:
            self.addCleanup(sys.modules.pop, name)
        sys.modules[name] = module

    def new_port(self, server, **fields):
        port = {**standins.make_port(self.rng, server), **fields}
        self.cloud.ports[port['id']] = port
        return port

    def delete_port(self, port):
        self.forget_port(port)
        self.wire(port, model.Wiring.CUT_OFF)

    def forget_port(self, port):
        """Lose it as a restore does, behind the switch's back."""
        del self.cloud.ports[port['id']]

    def wire(self, port, wiring):
        self.plugs[:] = [
            plug._replace(wiring=wiring) if plug.port_id == port['id']
            else plug for plug in self.plugs]

    def cut_off(self, plug):
        self.wire({'id': plug.port_id}, model.Wiring.CUT_OFF)
        return True

    def add_port(self, guest, *nic, **fields):
        """Give the guest a new port, with its NIC and OVS port."""
        port = self.new_port(guest.uuid, **fields)
        guest.add_nic(standins.nic_xml(port, *nic))
        self.plug(port)
        return port

    def plug(self, port, name=None, wiring=model.Wiring.CONNECTED):
        self.plugs.append(model.Plug(
            name or standins.device(port), port['id'], port['mac_address'],
            port['device_id'], wiring))

    def boot(self, name):
        server = standins.make_id(self.rng)
        ports = [self.new_port(server), self.new_port(server)]
        for port in ports:
            self.plug(port)
        self.domains.append(Domain(server, name, ports))
        return self.domains[-1]

    def audit(self, *args, config=True, terminal=False):
        """Return the exit status. The output is in self.out and self.err."""
        app = cli.App()
        app.stdout, app.stderr = io.StringIO(), io.StringIO()
        app.stderr.isatty = lambda: terminal
        app.command_manager.add_command('audit', command.Audit)
        if config:
            args = ('--config-file', str(self.conf), *args)
        try:
            with contextlib.redirect_stderr(app.stderr):
                status = app.run(['audit', *args])
        except SystemExit as exc:
            status = exc.code
        self.out, self.err = app.stdout.getvalue(), app.stderr.getvalue()
        return status

    def metric(self, name):
        """Return the last audit's samples, by the values of their labels."""
        return {
            tuple(sample.labels.values()): sample.value for family
            in prometheus_parser.text_string_to_metric_families(self.out)
            for sample in family.samples
            if sample.name == f'vifguard_audit_{name}'}

    def assertFinds(self, *expected, args=()):
        """Take (problem, port) pairs, and return the findings."""
        self.assertEqual(3, self.audit('-f', 'json', *args), self.err)
        findings = json.loads(self.out)
        self.assertEqual(
            sorted((problem, port['id']) for problem, port in expected),
            sorted((each['problem'], each['port']) for each in findings))
        return findings

    def assertClean(self, *args, **kwargs):
        self.assertEqual(0, self.audit(*args, **kwargs), self.out + self.err)
        self.assertEqual('', self.out)
        self.assertIn(': clean.', self.err)

    def assertFails(self, cause, *args, **kwargs):
        self.assertEqual(1, self.audit(*args, **kwargs), self.out + self.err)
        self.assertEqual('', self.out)
        self.assertEqual(1, len(self.err.splitlines()), self.err)
        self.assertIn(cause, self.err)
        self.assertNotIn(standins.PASSWORD, self.err)
