# SPDX-License-Identifier: Apache-2.0

"""Questions for Nova's API.

None of them uses "show server". To answer that, Nova asks Neutron for
security groups, and when every Neutron worker is waiting here, nobody is left
to reply. The brief server list and the action log come from Nova's database.
"""

from __future__ import annotations

from collections.abc import Sequence
import typing as ty

from keystoneauth1 import adapter
from keystoneauth1 import exceptions as ks_exceptions
from keystoneauth1 import loading
from oslo_config import cfg

# The first version that can limit the list of a server's actions.
_HEADERS = {'OpenStack-API-Version': 'compute 2.58'}
_RECENT_ACTIONS = 10
# With a user's token, Nova deletes ports in these, and in deleting a server.
_PORT_ACTIONS = ('create', 'attach_interface', 'detach_interface')


class _Event(ty.TypedDict):
    finish_time: str | None


class _Action(ty.TypedDict, total=False):
    action: str
    request_id: str
    user_id: str
    # Only when a single action is shown.
    events: list[_Event]


class NoAnswer(Exception):
    """Nova did not say. The text is fit for users; the cause has the URL."""


def _explain(error: ks_exceptions.ClientException) -> str:
    if isinstance(error, ks_exceptions.ConnectTimeout):
        return 'the request timed out'
    if isinstance(error, ks_exceptions.ConnectionError):
        return 'the connection failed'
    if isinstance(error, ks_exceptions.Forbidden):
        return "Neutron's [nova] account may not see every project's servers"
    if isinstance(
        error, (ks_exceptions.Unauthorized, ks_exceptions.AuthPluginException),
    ):
        return "Neutron's [nova] credentials are missing or wrong"
    if isinstance(error, ks_exceptions.CatalogException):
        return 'the catalog has no such compute endpoint'
    if isinstance(error, ks_exceptions.HttpError):
        return f'HTTP {error.http_status}'
    return type(error).__name__


def connect(conf: cfg.ConfigOpts, timeout: int) -> adapter.Adapter:
    """Make a client like that of Neutron's notifier. This sends nothing."""
    session = loading.load_session_from_conf_options(
        conf, 'nova', timeout=timeout,
        auth=loading.load_auth_from_conf_options(conf, 'nova'))
    return adapter.Adapter(
        session, service_type='compute', region_name=conf.nova.region_name,
        interface=conf.nova.endpoint_type, additional_headers=_HEADERS)


class Server:
    """What Nova says about one server. Any method may raise NoAnswer."""

    def __init__(self, nova: adapter.Adapter, server_id: str) -> None:
        self._nova = nova
        self._id = server_id
        self._actions = f'/servers/{server_id}/os-instance-actions'

    def _get(
        self, path: str, key: str, query: dict[str, object],
        missing_ok: bool = False,
    ) -> ty.Any:
        """Return the value of one key of the JSON reply."""
        try:
            return self._nova.get(path, params=query).json()[key]
        except ks_exceptions.ClientException as error:
            if missing_ok and isinstance(error, ks_exceptions.NotFound):
                return None
            raise NoAnswer(_explain(error)) from error
        except (KeyError, TypeError, ValueError) as error:
            raise NoAnswer('the reply is not from a compute API') from error

    def _is_listed(self, **filters: object) -> bool:
        # An account that cannot see other projects gets 403 from this, where
        # a request for the one server would give a misleading 404.
        query = {'all_tenants': 1, 'uuid': self._id, 'limit': 1, **filters}
        servers = self._get('/servers', 'servers', query)
        if servers and servers[0]['id'] != self._id:
            raise NoAnswer("Neutron's [nova] account may not filter servers")
        return bool(servers)

    def has_status(self, statuses: Sequence[str]) -> bool:
        return self._is_listed(status=list(statuses))

    def is_going_or_gone(self) -> bool:
        """Is it being deleted, deleted, soft-deleted or unknown?"""
        # In the order of a server's life, so that no change slips between.
        for task_state in ('deleting', 'soft-deleting'):
            if self._is_listed(task_state=task_state):
                return True
        if self._is_listed():
            return False
        # The list silently skips a cell that is down. This fails instead.
        self._get(
            self._actions, 'instanceActions', {'limit': 1}, missing_ok=True)
        return True

    def _is_running(self, action: _Action) -> bool:
        if any(not event['finish_time'] for event in action.get('events', [])):
            return True
        # When a build runs out of hosts, the conductor sets ERROR and then
        # deletes the ports, outside any event.
        return action['action'] == 'create' and self._is_listed(
            vm_state='error')

    def _action(self, request_id: str) -> _Action | None:
        return self._get(
            f'{self._actions}/{request_id}', 'instanceAction', {},
            missing_ok=True)

    def is_acting_for(self, global_request_id: str, user_id: str) -> bool:
        """Is Nova in the middle of an action that explains this request?

        Nova sends Neutron the ID of the request that started the action, which
        is also the action's key. But if Nova's own caller gave a global ID,
        Nova passes that on and stores it nowhere. Then any running action of
        the same user has to count.
        """
        if action := self._action(global_request_id):
            return self._is_running(action)
        recent: list[_Action] = self._get(
            self._actions, 'instanceActions', {'limit': _RECENT_ACTIONS})
        for brief in recent:
            is_users = brief['user_id'] == user_id
            if is_users and brief['action'] in _PORT_ACTIONS:
                action = self._action(brief['request_id'])
                if action and self._is_running(action):
                    return True
        return False
