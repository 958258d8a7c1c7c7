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

"""Put Nova's threads, messages, locks and waits in the scheduler's hands.

Only the libraries' names are used, so it does not matter how a fix uses them.
"""

import collections
import contextlib
import copy
import functools
import threading
import time
import types

from eventlet import hubs
import futurist
from oslo_concurrency import lockutils
import oslo_messaging
from oslo_messaging.rpc import client
from oslo_service import loopingcall

from nova.objects import base
from tests.explorer import points
from tests.explorer import scheduler as s

# The thread that hands over one of these jobs then only waits for it, or ends.
RUN_IN_PLACE = ('nova.compute.manager', 'nova.context',
                'nova.virt.libvirt.driver')
WAITS = 'waits'


class Stuck(BaseException):
    """Not an Exception, which Nova might swallow."""


class Threads:
    """:param find_manager: returns the manager for a topic and a host"""

    def __init__(self, scheduler, find_manager, name_ports):
        self._scheduler = scheduler
        self._find_manager = find_manager
        self._name_ports = name_ports
        self._notified = collections.Counter()
        self._sleepers = set()
        # The actor that holds each lock, by host and name.
        self.holders = {}
        # The lock that each actor is asking for.
        self.wanted = {}
        for owner, name, wrapper in (
            (client._BaseCallContext, 'call', self._call),
            (client._BaseCallContext, 'cast', self._cast),
            (futurist.ThreadPoolExecutor, 'submit', self._submit),
            (futurist.GreenThreadPoolExecutor, 'submit', self._submit),
            (threading.Thread, 'start', self._start),
            (threading.Condition, 'wait', self._wait),
            (threading.Condition, 'notify', self._notify),
            (loopingcall.FixedIntervalLoopingCall, 'start', self._poll),
            (loopingcall.DynamicLoopingCall, 'start', self._poll),
            (lockutils, 'lock', self._lock),
            (time, 'sleep', self._sleep),
            (type(hubs.get_hub()), 'switch', self._block),
        ):
            points.wrapped(owner, name, functools.partial(
                self._if_scheduled, wrapper)).start()

    def _if_scheduled(self, wrapper, real, /, *args, **kwargs):
        if self._scheduler.running:
            return wrapper(real, *args, **kwargs)
        return real(*args, **kwargs)

    def kill(self, host):
        for actor in self._scheduler.unfinished():
            actor.over = host in actor.hosts
        for key, actor in list(self.holders.items()):
            if actor.over:
                del self.holders[key]

    @contextlib.contextmanager
    def on(self, host):
        hosts = self._scheduler.running.hosts
        hosts.append(host)
        try:
            yield
        finally:
            hosts.pop()

    # Messages

    def _message(self, target, context, method, arguments):
        """Copy a message as the wire would. Return what handles it."""
        serializer = base.NovaObjectSerializer()
        context = copy.copy(context)
        arguments = serializer.serialize_entity(context, arguments)

        def handle():
            is_compute = target.topic.startswith('compute')
            manager = self._find_manager(target.topic, target.server)
            with self.on(target.server if is_compute else None):
                try:
                    answer = getattr(manager, method)(
                        context,
                        **serializer.deserialize_entity(context, arguments))
                except oslo_messaging.ExpectedException as wrapped:
                    raise wrapped.exc_info[1]
            return answer

        return handle

    def _call(self, real, caller, context, method, /, **arguments):
        return self._message(caller.target, context, method, arguments)()

    def _cast(self, real, caller, context, method, /, **arguments):
        if caller.target.fanout:
            # It only keeps the schedulers' lists of servers fresh.
            return
        handle = self._message(caller.target, context, method, arguments)

        def receive():
            if caller.target.topic.startswith('compute'):
                self._scheduler.point(
                    '%s receives %s' % (caller.target.server, method),
                    is_quiet=self._scheduler.running.name == 'user')
            handle()

        self._scheduler.running.casts.append(receive)

    # Threads

    def _spawn(self, function):
        parent = self._scheduler.running
        actor = self._scheduler.spawn(
            parent.family + s.JOB, function, s.Point('starts'))
        actor.hosts = [parent.host]
        return actor

    def _submit(self, real, executor, job, /, *args, **kwargs):
        future = futurist.Future()

        def run():
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job(*args, **kwargs))
                except Exception as error:
                    future.set_exception(error)
                    raise

        actor = self._scheduler.running
        if actor.host and getattr(job, '__module__', '') not in RUN_IN_PLACE:
            self._spawn(run)
            return future
        try:
            run()
        except Exception as error:
            actor.error = actor.error or error
        return future

    def _start(self, real, thread):
        # Stock Nova's own threads serve queues that stay empty here.
        if self._scheduler.running.point.action != points.STARTS_UP:
            self._spawn(thread.run)

    def _poll(self, real, timer, *args, **kwargs):
        """Run a looping call in the thread that waits for it."""
        def wait():
            while True:
                try:
                    timer.f(*timer.args, **timer.kw)
                except loopingcall.LoopingCallDone as done:
                    return done.retvalue
                self._sleep(None, 1)

        return types.SimpleNamespace(wait=wait)

    # Waits

    def _block(self, real, hub):
        raise Stuck('%s waits for something that is not a point' %
                    self._scheduler.running.name)

    def _sleep(self, real, seconds):
        actor = self._scheduler.running
        if seconds:
            # A thread that sleeps again is polling, so the others go first.
            is_first = actor not in self._sleepers
            self._sleepers.add(actor)
            self._scheduler.point('sleeps', lambda: is_first, has_timeout=True)

    def _notify(self, real, condition, *args):
        self._notified[condition] += 1

    def _wait(self, real, condition, timeout=None):
        before = self._notified[condition]
        condition.release()
        self._scheduler.point(
            WAITS, lambda: self._notified[condition] > before,
            has_timeout=timeout is not None)
        condition.acquire()
        return self._notified[condition] > before

    @contextlib.contextmanager
    def _lock(self, real, name, *args, blocking=True, **kwargs):
        actor = self._scheduler.running
        key = (actor.host, name)
        action = ' '.join(
            ('lock:', self._title(name), *self._name_ports(name)))
        if not blocking:
            self._scheduler.point(action + ', if free')
            if key in self.holders:
                raise lockutils.AcquireLockFailedException(name)
        elif key in self.holders or (
                actor.host and actor.point.action != points.STARTS_UP and
                name.startswith(('interface', 'refresh_cache'))):
            self.wanted[actor] = key
            self._scheduler.point(action, lambda: key not in self.holders)
            del self.wanted[actor]
        self.holders[key] = actor
        try:
            yield
        finally:
            del self.holders[key]

    @staticmethod
    def _title(name):
        """Leave out the ids, which differ from run to run."""
        return '-'.join(word for word in name.split('-') if word.strip(
            '0123456789abcdef:')) or 'server'
