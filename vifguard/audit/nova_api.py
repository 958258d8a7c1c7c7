# SPDX-License-Identifier: Apache-2.0

"""Ask Nova where a server is, to tell a move from what a move has left."""

from __future__ import annotations

import typing as ty
from urllib import parse

from keystoneauth1 import adapter as ks_adapter
from keystoneauth1 import exceptions as ks_exc

from vifguard.audit import text
from vifguard import errors


class Unavailable(errors.Error):
    """Nova did not say."""


class Server(ty.NamedTuple):
    name: str
    host: str
    # Whether an operation runs, or a resize awaits its confirmation.
    busy: bool


class Nova:
    def __init__(self, client: ks_adapter.Adapter) -> None:
        self._client = client

    def server(self, uuid: str) -> Server | None:
        """Return None if Nova has no such server."""
        try:
            found = self._client.get(
                f'/servers/{parse.quote(uuid, safe="")}').json()['server']
            has_task = bool(found['OS-EXT-STS:task_state'])
            return Server(
                name=found['name'],
                host=found['OS-EXT-SRV-ATTR:host'] or '',
                busy=has_task or found['OS-EXT-STS:vm_state'] == 'resized')
        except ks_exc.NotFound:
            return None
        except ks_exc.ClientException as exc:
            raise Unavailable(text.cause(exc)) from None
        except (KeyError, TypeError, ValueError):
            raise Unavailable("it did not show the server's host") from None
