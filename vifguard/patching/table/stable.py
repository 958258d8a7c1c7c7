# SPDX-License-Identifier: Apache-2.0

"""The part that stable branches can take: the lock and the recheck.

It is written into Nova's compute manager and network API, as a change to Nova
would be. Later steps add lines around these, and never change them.
"""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c
from vifguard.patching.table import stable_tests

REMOVAL = 'ComputeManager._remove_deleted_vif'

_STATE = """
    # Ports being hot-plugged, and deleted VIFs that wait for their lock.
    self._hot_plugs = set()
    self._deferred_vifs = {}
    """

_LOCK = '''
    @contextlib.contextmanager
    def _interface_lock(self, context, instance, port_id, blocking=True):
        """Serialize the attach, the detach and the removal of one port."""
        key = (instance.uuid, port_id)
        acquired = False
        try:
            with lockutils.lock('interface-%s-%s' % key, blocking=blocking):
                acquired = True
                yield
        finally:
            vif = acquired and self._deferred_vifs.pop(key, None)
            if vif:
                self._send_vif_deleted_event(context, instance, vif)

    def _send_vif_deleted_event(self, context, instance, vif):
        """Have this host remove the NIC, with no caller waiting for it."""
        # The handler looks in this copy of the cache, which may lack the VIF.
        # The mark tells it that a detach or an attach has run since the event.
        instance = instance.obj_clone()
        instance.info_cache.network_info.insert(
            0, network_model.VIF(late=True, **copy.deepcopy(vif)))
        event = objects.InstanceExternalEvent(
            instance_uuid=instance.uuid, name='network-vif-deleted',
            tag=vif['id'], status='completed', data={})
        self.compute_rpcapi.external_instance_event(
            context, [instance], [event], host=self.host)
    '''

_ATTACH = """
    with self._interface_lock(context, instance, port_id):
        vif = self._attach_interface(
            context, instance, network_id, port_id, requested_ip, tag)

    # The event of a port deleted meanwhile may be lost or come too early.
    if self.network_api.is_port_deleted(context, vif['id']):
        self._send_vif_deleted_event(context, instance, vif)
        raise exception.PortNotFound(port_id=vif['id'])
    return vif
    """

_LOCK_CREATED_PORT = """
    # An attach by network has only now learned which port to lock.
    with contextlib.nullcontext() if port_id else self._interface_lock(
            context, instance, network_info[0]['id']):
    """

_DETACH = """
    with self._interface_lock(context, instance, port_id):
        self._detach_interface(context, instance, port_id)
    """

# The rest of Nova's handler becomes the body of _remove_deleted_vif.
_HANDLER = """
        vifs = [vif for vif in network_info if vif['id'] == deleted_vif_id]
        if not vifs:
            return
        if deleted_vif_id in self._hot_plugs:
            # The attach may stall, and a move would fail on the cached port.
            self.network_api.remove_cached_vif(context, instance, vifs[0])
        # Waiting for the lock would hold up the other events of the batch.
        # Leave the VIF for its holder, who sends the event again on release.
        self._deferred_vifs[instance.uuid, deleted_vif_id] = vifs[0]
        try:
            with self._interface_lock(
                    context, instance, deleted_vif_id, blocking=False):
                self._deferred_vifs.pop((instance.uuid, deleted_vif_id), None)
                self._remove_deleted_vif(context, instance, deleted_vif_id)
        except lockutils.AcquireLockFailedException:
            LOG.debug('Deferred the event of port %s', deleted_vif_id)

    def _remove_deleted_vif(self, context, instance, deleted_vif_id):
        network_info = instance.info_cache.network_info
    """

_SPARE_FREED_VF = """
    # A detach deletes the DB row and then frees the VF, so an
    # unplug now could reset the VF under its next guest.
    if (vif.get_meta('late') and profile.get('pci_slot') and not
        objects.VirtualInterface.get_by_uuid(context, vif['id'])):
        return
    """

_DROP_FROM_CACHE = """
    # A late event has no batch behind it, so it may wait.
    with (lockutils.lock('refresh_cache-%s' % instance.uuid) if
          vif.get_meta('late') else contextlib.nullcontext()):
        self.network_api.remove_cached_vif(context, instance, vif)
    """

_NETWORK_API = '''
    def is_port_deleted(self, context, port_id):
        """Return True only if Neutron says that the port does not exist."""
        try:
            get_client(context, admin=True).show_port(port_id)
        except neutron_client_exc.PortNotFoundClient:
            return True
        except Exception as exc:
            # No other error, not even a proxy's 404, shows that it is gone.
            LOG.warning('Unable to check port %s: %s', port_id, exc)
        return False

    def remove_cached_vif(self, context, instance, vif):
        """Drop one VIF from the info cache as the database has it now."""
        # The later events of a batch still need the caller's copy.
        instance = instance.obj_clone()
        compute_utils.refresh_info_cache_for_instance(context, instance)
        cached = instance.get_network_info()
        others = [other for other in cached if other['id'] != vif['id']]
        if len(others) != len(cached):
            update_instance_cache_with_nw_info(
                self, context, instance, network_model.NetworkInfo(others))
    '''


def steps(release: int) -> tuple[e.Step, ...]:
    return (
        e.Step('reproducer', stable=True, files=(stable_tests.REPRODUCER,)),
        e.Step('race', stable=True, files=(
            stable_tests.UNIT_TESTS,
            c.NOTES + 'deleted-port-race-8f3b61c2a7d9e054.yaml',
        ), edits=(*_fix(release), *stable_tests.edits(release))))


def _fix(release: int) -> tuple[e.Edit, ...]:
    attach = 'ComputeManager.attach_interface'
    hot_plug = e.Call('self.driver.attach_interface')
    return (
        e.AddMember(c.NETWORK_API, 'API._show_port', _NETWORK_API),
        e.Import(c.MANAGER, 'from oslo_concurrency import lockutils'),
        e.Insert(c.MANAGER, 'ComputeManager.__init__', code=_STATE,
                 before=e.Assign('self.instance_events')),
        e.AddMember(c.MANAGER, c.DETACH, _LOCK),
        e.Rename(c.MANAGER, attach, 'exception.Invalid',
                 'exception.Invalid, exception.PortNotFound'),
        e.ReplaceBody(c.MANAGER, attach, _ATTACH),
        e.Catch(c.MANAGER, c.ATTACH, hot_plug, """
            finally:
                self._hot_plugs.discard(network_info[0]['id'])
            """),
        e.Wrap(c.MANAGER, c.ATTACH, hot_plug, _LOCK_CREATED_PORT),
        e.Insert(c.MANAGER, c.ATTACH, before=hot_plug,
                 code="self._hot_plugs.add(network_info[0]['id'])"),
        e.ReplaceBody(c.MANAGER, 'ComputeManager.detach_interface', _DETACH),
        e.Split(c.MANAGER, c.EVENT_HANDLER, e.Assign('network_info'),
                _HANDLER),
        e.Insert(c.MANAGER, REMOVAL, after=e.Assign('profile'),
                 code=_SPARE_FREED_VF),
        e.Replace(c.MANAGER, REMOVAL,
                  e.Call('neutron.update_instance_cache_with_nw_info'),
                  _DROP_FROM_CACHE),
        # Before 34, Nova drops the entry without waiting for the guest.
        *[e.Replace(c.MANAGER, c.EVENT_HANDLER, e.Call('LOG.debug'), """
            self.network_api.remove_cached_vif(context, instance, vifs[0])
            """)] * (release < 34),
    )
