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

"""Count what nova-compute asks of Neutron and of the conductor."""

import collections
from collections import abc
import contextlib
import functools
import threading
import typing as ty
from unittest import mock

from nova.network import neutron
from nova.objects import base
from tests.explorer import points


@contextlib.contextmanager
def counted() -> abc.Iterator[collections.Counter[str]]:
    counts = collections.Counter(Neutron=0, conductor=0)
    # What the conductor then does in the same thread is no call of the host's.
    busy: set[int] = set()

    def count(service: str, real: ty.Any, /, *args: ty.Any,
              **kwargs: ty.Any) -> ty.Any:
        thread = threading.get_ident()
        if thread in busy:
            return real(*args, **kwargs)
        counts[service] += 1
        busy.add(thread)
        try:
            return real(*args, **kwargs)
        finally:
            busy.remove(thread)

    class Client:
        def __init__(self, *args: ty.Any, **kwargs: ty.Any) -> None:
            self._real = get_client(*args, **kwargs)

        def __getattr__(self, name: str) -> ty.Any:
            return functools.partial(
                count, 'Neutron', getattr(self._real, name))

    get_client = neutron.get_client
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(neutron, 'get_client', Client))
        for cls, *_older in base.NovaObjectRegistry.obj_classes().values():
            if cls.obj_name() == 'Service':  # the heartbeats
                continue
            for name in points.remotable_methods(cls):
                stack.enter_context(points.wrapped(
                    cls, name, functools.partial(count, 'conductor')))
        yield counts


def measure(cloud: ty.Any) -> dict[str, ty.Any]:
    manager, port = cloud.manager, cloud.neutron.add_port()
    cloud.detach(cloud.attach())
    server = cloud.load()
    with counted() as attach:
        cloud.attach_now(port, server)
    server = cloud.load('device_metadata')
    with counted() as detach:
        manager.detach_interface(
            cloud.user, instance=server, port_id=port['id'])
    for _ in range(3):
        cloud.attach_now(cloud.neutron.add_port())
    with counted() as heal:
        manager._heal_instance_info_cache(cloud.ctxt)
    # It saw the detach run without seeing it sent.
    cloud.threads._in_transit = 0
    return {'attach': attach, 'detach': detach, 'heal': heal}
