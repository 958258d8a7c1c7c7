# SPDX-License-Identifier: Apache-2.0

"""Refuse to delete or disown a port that is attached to a Nova server."""

from __future__ import annotations

from collections import abc
import re
import typing as ty

from keystoneauth1 import exceptions as ks_exceptions
from neutron_lib.callbacks import events
from neutron_lib import constants
from neutron_lib import context as n_context
from neutron_lib import exceptions
from neutron_lib.plugins import directory
from neutron_lib.services import base
from oslo_config import cfg
from oslo_log import log as logging

from vifguard import errors
from vifguard.guard import compute
from vifguard.guard import conf
from vifguard.guard import veto

LOG = logging.getLogger(__name__)

_OWNER_FIELDS = ('device_id', 'device_owner')
# As Nova writes it. Users can store any text there, and it goes into a URL.
_SERVER_ID = re.compile(r'[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}')
_DETACH = 'Detach it first'
# Nova detaches a port only from a server with one of these statuses.
_DETACHABLE = ('ACTIVE', 'PAUSED', 'SHUTOFF')
# The "openstack server" command that leads there from other statuses.
_FIRST_STEPS = {
    'unshelve': ('SHELVED', 'SHELVED_OFFLOADED'),
    'resume': ('SUSPENDED',),
    'unrescue': ('RESCUE',),
    'resize confirm': ('VERIFY_RESIZE',),
}


class Port(ty.TypedDict):
    """The fields of a port that the guard reads."""

    id: str
    device_id: str
    device_owner: str


class PortAttachedToServer(exceptions.InUse):
    message = (
        'Cannot %(change)s port %(port)s: it is attached to server '
        '%(server)s%(doubt)s. %(advice)s: openstack server remove port '
        '%(server)s %(port)s')


def _names_a_server(port: Port) -> bool:
    owner = port['device_owner'] or ''
    return bool(
        owner.startswith(constants.DEVICE_OWNER_COMPUTE_PREFIX) and
        _SERVER_ID.fullmatch(port['device_id'] or ''))


def _any_of(wanted: frozenset[str], names: abc.Iterable[str]) -> bool:
    return any(name.lower() in wanted for name in names)


def _account(context: n_context.Context) -> str:
    return f'{context.user_name}@{context.user_domain_name}'


def _doubt(failure: Exception | None) -> str:
    """Return a clause, fit for users, on why Nova gave no answer."""
    if failure is None:
        return ''
    is_explained = isinstance(failure, compute.NoAnswer)
    reason = str(failure) if is_explained else 'unexpected reply'
    return (
        f', and Nova could not be asked whether that server is still in use '
        f'({reason})')


class GuardPlugin(base.ServicePluginBase):
    """Vetoes changes from ML2's BEFORE events.

    They fire outside the write transaction, so waiting for Nova holds no
    database lock, and they carry the port, so the guard makes no query.
    """

    def __init__(self) -> None:
        super().__init__()
        try:
            self._settings = conf.load(cfg.CONF)
            self._nova = compute.connect(cfg.CONF, self._settings.nova_timeout)
        except errors.Error as error:
            self._stop(str(error))
        except (cfg.Error, ks_exceptions.ClientException) as error:
            self._stop(f'[nova] {error}')
        ml2 = directory.get_plugin()
        veto.subscribe(
            self.before_delete, events.BEFORE_DELETE, ml2, 'delete_port')
        veto.subscribe(
            self.before_update, events.BEFORE_UPDATE, ml2, 'update_port')
        LOG.info('Guarding attached ports: mode = %s', cfg.CONF.vifguard.mode)
        if not self._settings.trust_server_actions:
            LOG.info(
                'With trust_server_actions = false, every Nova service needs '
                '[service_user] send_service_user_token = true')

    @staticmethod
    def _stop(reason: str) -> ty.NoReturn:
        message = f'The vifguard plugin cannot start: {reason}'
        LOG.error(message)
        raise SystemExit(message)

    @classmethod
    def get_plugin_type(cls) -> str:
        return 'vifguard'

    def get_plugin_description(self) -> str:
        return 'Guards ports that are attached to Nova servers'

    def before_delete(
        self, resource: str, event: str, trigger: object,
        payload: events.DBEventPayload,
    ) -> None:
        # Neutron turns port_check off for the deletes that it decides on.
        if payload.metadata['port_check']:
            self._guard(payload.context, payload.metadata['port'], 'delete')

    def before_update(
        self, resource: str, event: str, trigger: object,
        payload: events.DBEventPayload,
    ) -> None:
        port, wanted = payload.states
        changed = [
            field for field in _OWNER_FIELDS
            if field in wanted and wanted[field] != port[field]]
        if changed:
            self._guard(
                payload.context, port, f'change {" and ".join(changed)} of')

    def _is_trusted(self, context: n_context.Context) -> bool:
        # Not context.is_service_role, which is true for every admin.
        settings = self._settings
        return (
            context.user_id is None or  # Neutron itself
            _any_of(settings.service_token_roles, context.service_roles) or
            _any_of(settings.exempt_roles, context.roles) or
            _any_of(
                settings.nova_accounts, (context.user_id, _account(context))))

    def _nova_agrees(self, context: n_context.Context, server_id: str) -> bool:
        server = compute.Server(self._nova, server_id)
        if server.is_going_or_gone():
            return True
        # Every request from Nova has a global ID; few from other clients do.
        return bool(
            self._settings.trust_server_actions and
            context.global_request_id and
            server.is_acting_for(context.global_request_id, context.user_id))

    def _advice(self, server_id: str) -> str:
        """Return the words that lead up to the command for a detach."""
        server = compute.Server(self._nova, server_id)
        try:
            if server.has_status(_DETACHABLE):
                return _DETACH
            for step, statuses in _FIRST_STEPS.items():
                if server.has_status(statuses):
                    return (
                        f'Run "openstack server {step} {server_id}", wait for '
                        f'it to finish, and detach the port')
        except compute.NoAnswer:
            return _DETACH
        return (
            'Delete the server, or detach the port once the server is active, '
            'paused or stopped')

    def _guard(
        self, context: n_context.Context, port: Port, change: str,
    ) -> None:
        if not _names_a_server(port) or self._is_trusted(context):
            return
        failure = None
        try:
            if self._nova_agrees(context, port['device_id']):
                return
        except Exception as error:
            # Whatever went wrong, log mode must not fail the request.
            failure = error

        self._log_refusal(context, port, change, failure)
        if self._settings.enforce:
            advice = _DETACH if failure else self._advice(port['device_id'])
            veto.refuse(PortAttachedToServer(
                change=change, port=port['id'], server=port['device_id'],
                doubt=_doubt(failure), advice=advice))

    def _log_refusal(
        self, context: n_context.Context, port: Port, change: str,
        failure: Exception | None,
    ) -> None:
        verdict = 'Refused' if self._settings.enforce else 'Would have refused'
        detail = ''
        if failure:
            detail += f' Cause: {failure.__cause__ or failure!r}.'
        if context.global_request_id:
            detail += (
                ' If this was Nova, set [service_user] '
                'send_service_user_token = true in nova.conf, and check '
                '[vifguard] nova_accounts and service_token_roles.')
        LOG.warning(
            '%(verdict)s to let user %(account)r (%(user)s) of project '
            '%(project)s %(change)s port %(port)s: it is attached to server '
            '%(server)s%(doubt)s.%(detail)s',
            {'verdict': verdict, 'account': _account(context),
             'user': context.user_id, 'project': context.project_id,
             'change': change, 'port': port['id'], 'server': port['device_id'],
             'doubt': _doubt(failure), 'detail': detail})
