# SPDX-License-Identifier: Apache-2.0

"""Run Nova's services on eventlet with a clock that jumps.

Computing takes no time, and when every thread waits the clock moves to the
next timer. So a run is repeatable, and a request lasts as long as its waits.
Only libraries are patched: Nova's threads, locks and timeouts are its own.
"""

import collections
import contextlib
import copy
import datetime
import itertools
import queue
import random
import sys
import threading
import time
import types
from unittest import mock
import uuid

import eventlet
from eventlet import hubs
from eventlet.hubs import timer as timers
import greenlet
from oslo_concurrency import lockutils
import oslo_messaging
from oslo_messaging.rpc import dispatcher
from oslo_utils import timeutils

EPOCH = 1900000000
_now = 0.0
# For each topic and host, the process that listens and its dispatcher.
_listeners = {}
_timer_numbers = itertools.count()
_uuid_counts = collections.Counter()


class Process:
    """One run of a service. When it is killed, its threads never wake."""

    def __init__(self, host=None):
        self.host = host
        self.alive = True


CONTROLLER = Process()


def now():
    return _now


def process():
    return getattr(greenlet.getcurrent(), 'process', CONTROLLER)


def request():
    """Return the user's request that this thread stems from, if any."""
    return getattr(greenlet.getcurrent(), 'request', None)


def request_of(context):
    """The same, unless the thread now works under a context of its own."""
    if request() and request().id == context.request_id:
        return request()
    return None


def hold(gate):
    """Wait here, if this thread's request is to be held at this gate."""
    if request():
        request().pass_gate(gate)


def spawn(process, request, function, *args):
    thread = eventlet.spawn(function, *args)
    thread.process, thread.request = process, request
    return thread


def wrap(owner, name, wrapper):
    """Hand a function and its arguments to a wrapper, from now on."""
    real = getattr(owner, name)
    setattr(owner, name, lambda *a, **kw: wrapper(real, *a, **kw))


def _jump(seconds):
    global _now
    if seconds:
        _now = hubs.get_hub().sleep_until()
        timeutils.set_time_override(
            datetime.datetime.utcfromtimestamp(EPOCH + _now))


def _number_timer(real, timer, *args, **kwargs):
    timer.number = next(_timer_numbers)
    real(timer, *args, **kwargs)


def _inherit(real, seconds, callback, *args, **kwargs):
    thread = getattr(callback, '__self__', None)
    if isinstance(thread, greenlet.greenlet) and not thread:
        thread.process, thread.request = process(), request()
    return real(seconds, callback, *args, **kwargs)


def _switch(real):
    try:
        return real()
    finally:
        while not process().alive:
            with contextlib.suppress(eventlet.Timeout):
                real()


@contextlib.contextmanager
def _lock(real, name, *args, **kwargs):
    asked = now()
    with real('%s-%s' % (id(process()), name), *args, **kwargs) as lock:
        if request() and now() > asked:
            # The thread that let go does all that it can before this one runs.
            time.sleep(0.001)
        yield lock


def _listen(transport, target, endpoints, serializer, **kwargs):
    def start():
        _listeners[target.topic, target.server] = process(), (
            dispatcher.RPCDispatcher(endpoints, serializer))
        _listeners[target.topic, None] = _listeners[
            target.topic, target.server]

    return mock.Mock(start=start)


def _send(transport, target, ctxt, message, wait_for_reply=None, timeout=None,
          **kwargs):
    """Deliver a message. It stays queued while its service is down."""
    if target.fanout:
        return None
    # An event is Neutron's request, whoever passes it on.
    sender = None if 'external' in message['method'] else request()
    incoming = types.SimpleNamespace(
        ctxt=dict(ctxt), message=copy.deepcopy(message), client_timeout=None)
    reply = eventlet.Event()

    def handle(listener):
        try:
            reply.send((listener.dispatch(incoming), None))
        except Exception as error:
            if isinstance(error, oslo_messaging.ExpectedException):
                error = error.exc_info[1]
            reply.send((None, error))

    def deliver():
        while not _listeners[target.topic, target.server][0].alive:
            time.sleep(1)
        receiver, listener = _listeners[target.topic, target.server]
        spawn(receiver, sender, handle, listener)
        if sender:
            sender.follow(receiver, reply, is_cast=not wait_for_reply)

    spawn(CONTROLLER, sender, deliver)
    if not wait_for_reply:
        return None
    answer, error = reply.wait(timeout) or (
        None, oslo_messaging.MessagingTimeout(message['method']))
    if error:
        raise error
    return answer


def _uuid4():
    """Give each function its own series, which a patch's ids do not shift."""
    frame = sys._getframe(1)
    while 'oslo_utils' in frame.f_code.co_filename:
        frame = frame.f_back
    caller = frame.f_code.co_name
    _uuid_counts[caller] += 1
    series = random.Random('%s %d' % (caller, _uuid_counts[caller]))
    return uuid.UUID(int=series.getrandbits(128), version=4)


def install():
    uuid.uuid4 = _uuid4
    random.seed(0)
    time.time = lambda: EPOCH + _now
    hub = hubs.get_hub()
    hub.clock = time.monotonic = timeutils.now = now
    threading._time = queue.time = now
    hub.wait, hub.debug_exceptions = _jump, False
    # eventlet orders the timers of one instant by their place in memory.
    wrap(timers.Timer, '__init__', _number_timer)
    timers.Timer.__lt__ = lambda timer, other: timer.number < other.number
    for _time, timer in hub.timers + hub.next_timers:
        timer.number = next(_timer_numbers)
    # Otherwise the number of a thread's database calls, which the patch
    # changes, decides a race between two that can run at the same instant.
    for owner in time, eventlet, eventlet.greenthread:
        wrap(owner, 'sleep', lambda real, seconds=0: seconds and real(seconds))
    wrap(hub, 'schedule_call_global', _inherit)
    wrap(hub, 'switch', _switch)
    wrap(lockutils, 'lock', _lock)
    oslo_messaging.get_rpc_server = _listen
    oslo_messaging.Transport._send = _send
