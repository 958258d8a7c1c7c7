# SPDX-License-Identifier: Apache-2.0

from neutronclient.common import exceptions as neutron_client_exc

from nova import exception
from nova import objects
from nova.tests.functional.interfaces import base


class MovingPortsTestBase(base.InterfaceTestBase):

    def setUp(self):
        super().setUp()
        self.start_host('host2')
        self.port = self.neutron.add_port()
        self.neighbour = self.neutron.add_port()
        self.boot(self.port, self.neighbour)

    def hold(self, call):
        return self.threads.gate(
            self.neutron, call,
            when=lambda port_id, *args: port_id == self.port['id'])

    def bind_to_destination(self):
        for port in (self.port, self.neighbour):
            self.neutron.create_port_binding(
                port['id'], {'binding': {'host': 'host2'}})

    def activate(self):
        self.manager.network_api.migrate_instance_start(
            self.ctxt, self.instance(),
            objects.Migration(dest_compute='host2'))


class MovingPortsTest(MovingPortsTestBase):
    """A port is deleted as a move binds it to the new host.

    The move failed on that port, and left the server in ERROR.
    """

    # What Neutron answers to each call, if it is not PortNotFound.
    ERRORS = {}

    def delete_at(self, call, start):
        gate = self.hold(call)
        started = self.in_background(start)
        gate.wait()
        self.delete_port_silently(self.port)
        gate.open(self.ERRORS[call]() if self.ERRORS else None)
        started.result()

    def assert_neighbour_is_activated(self, call):
        self.bind_to_destination()
        self.delete_at(call, self.activate)
        shown = self.neutron.show_port_binding(self.neighbour['id'], 'host2')
        self.assertEqual('ACTIVE', shown['binding']['status'])

    def test_resize_goes_on(self):
        self.delete_at(
            'update_port', lambda: self.act('resize', flavorRef='2'))
        self.wait_for_status('VERIFY_RESIZE')
        self.assert_healthy(self.neighbour)

    def test_other_ports_still_get_the_destination_in_their_profile(self):
        self.delete_at(
            'update_port',
            lambda: self.manager.network_api.setup_networks_on_host(
                self.ctxt, self.instance(), 'host2'))
        port = self.neutron._ports[self.neighbour['id']]
        self.assertEqual('host2', port['binding:profile']['migrating_to'])

    def test_other_ports_still_have_their_bindings_activated(self):
        self.assert_neighbour_is_activated('show_port_binding')

    def test_activation_goes_on(self):
        self.assert_neighbour_is_activated('activate_port_binding')


class OverlappingDeleteTest(MovingPortsTest):
    """The port goes while Neutron is at work on the move's request."""

    ERRORS = {
        'activate_port_binding': neutron_client_exc.InternalServerError,
        'show_port_binding': neutron_client_exc.NotFound,
        'update_port': neutron_client_exc.InternalServerError,
    }


class OtherFailuresTest(MovingPortsTestBase):
    """Only Neutron's word that the port is gone excuses a failure."""

    def assert_activation_fails(self, error_of_later_calls):
        self.bind_to_destination()
        gate = self.hold('activate_port_binding')
        started = self.in_background(self.activate)
        gate.wait()
        self.neutron.error = error_of_later_calls
        gate.open(neutron_client_exc.InternalServerError())
        self.assertRaises(
            exception.PortBindingActivationFailed, started.result)
        self.neutron.error = None

    def test_port_exists(self):
        self.assert_activation_fails(None)

    def test_neutron_does_not_say(self):
        self.assert_activation_fails(neutron_client_exc.NotFound())
