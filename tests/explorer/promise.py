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

"""Judge a schedule that has run to its end. Each check yields complaints."""

from nova import exception
from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import test_resources
from tests.explorer import scenarios
from tests.explorer import scheduler as s

HEALTHY = {traces.LIVE_XML, traces.PERSISTENT_XML, traces.HOST_PLUG,
           traces.INFO_CACHE, traces.ROW, traces.RECORD}
ACCOUNTS = {traces.DEVICE_METADATA, traces.DOMAIN_METADATA, traces.INFO_CACHE,
            traces.PCI_REQUEST}


def _first(play, actor, action):
    """Return the number of the first such step, or one past the last."""
    timeline = play.scheduler.timeline
    return next((number for number, step in enumerate(timeline)
                 if step.actor == actor and action in step.action),
                len(timeline))


def _suffered(play, actor=None):
    return any(step.fault == s.CRASH or
               step.fault and actor in (None, step.actor)
               for step in play.scheduler.timeline)


def _nobody_waits(play):
    for actor in play.scheduler.unfinished():
        if actor.on_host:
            yield 'deadlock: %s waits for %s' % (actor.name, actor.action)
    for step in play.scheduler.timeline:
        # The sweep, which has a thread of its own, may read a guest's XML.
        if (step.actor.startswith(('user', 'event', 'sweep')) and
                step.action.startswith(('lock', 'libvirt')) and not (
                    step.actor.startswith('sweep') and
                    step.action.endswith('XMLDesc'))):
            yield '%s may wait for %s' % (step.actor, step.action)


def _answers_are_true(play):
    for actor in play.scheduler.actors:
        if _suffered(play, actor.name) and not actor.name.startswith(
                ('teardown', 'sweep')):
            continue
        if actor.error and not (
                actor.name in ('attach', 'detach') and
                isinstance(actor.error, exception.PortNotFound)):
            yield '%s raised %r' % (actor.name, actor.error)
        if actor.name == 'attach' and not actor.error and (
                _first(play, 'user', '') <
                _first(play, 'attach', 'attachDeviceFlags')):
            yield 'the attach of a deleted port succeeded'


def _healthy_ports(play):
    return ['K', 'Y'] if (
        'second' in play.others and not _suffered(play, 'second')) else ['K']


def _outlived_its_request(play):
    """Tell whether X was free, and Nova done with it, before it was deleted.

    What a failed attach or an overlapping request does to the accounts of a
    living port is as in stock Nova, and has nothing to do with a delete.
    """
    later = play.scheduler.timeline[_first(play, 'user', ''):]
    return (play.was_free and (_suffered(play) or 'second' in play.others) and
            not any(step.actor in ('attach', 'detach') for step in later))


def _nothing_is_left(play):
    outlived = _outlived_its_request(play)
    excused = ACCOUNTS if outlived else set()
    if play.work == 'network' and play.was_free and _suffered(play):
        # Only the heal task can cache a port that was never bound, and it
        # drops the port again on its next pass.
        excused = excused | {traces.INFO_CACHE, traces.DOMAIN_METADATA}
    for trace in sorted(play.traces.get('X', set()) - excused):
        yield 'X is left in the %s' % trace
    if scenarios.RESOURCES not in play.others:
        return

    # Nova may keep what a failed attach of Y has claimed.
    least = _healthy_ports(play)
    most = 'K' + 'Y' * ('second' in play.others) + 'X' * outlived
    used = play.cloud._get_provider_usages(
        play.cloud.provider)[test_resources.BANDWIDTH]
    if not (sum(map(scenarios.BANDWIDTH.get, least)) <= used <=
            sum(map(scenarios.BANDWIDTH.get, most))):
        yield 'the server holds %d of bandwidth' % used
    claims = len(play.cloud.held_pci_devices())
    if not len(least) <= claims <= len(most):
        yield 'the server holds %d VFs' % claims


def _nothing_healthy_is_touched(play):
    for name in _healthy_ports(play):
        wanted = set(HEALTHY)
        # Overlapping requests can overwrite Y's accounts in stock Nova too.
        if name == 'K':
            wanted |= ACCOUNTS
            if scenarios.RESOURCES not in play.others:
                wanted.remove(traces.PCI_REQUEST)
        for trace in sorted(wanted - play.traces[name]):
            yield '%s is missing from the %s' % (name, trace)
        for step in play.scheduler.timeline:
            if step.action.endswith(' ' + name) and (
                    'unplug' in step.action or 'detach' in step.action):
                yield '%s touched %s' % (step.actor, name)


def patched(play):
    """Check the promise. The sweep may help only where nothing else can."""
    if _suffered(play) or play.event == 'lost' and not any(
            actor.name == 'attach' and actor.error
            for actor in play.scheduler.actors):
        # Nova's resource audit saves any PCI device that it had failed to.
        play.cloud.manager.rt.pci_tracker.save(play.cloud.ctxt)
        play.scheduler.spawn('sweep', 'starts', play.sweep_twice)
        play.run(lambda choices: choices[0])
    return [complaint for check in (
        _nobody_waits, _answers_are_true, _nothing_is_left,
        _nothing_healthy_is_touched) for complaint in check(play)]


def stock(play):
    """Look only for a zombie NIC, and tell which case has made it."""
    if traces.LIVE_XML not in play.traces['X']:
        return []
    if any(play.events_saw_port):
        return ['zombie, case A']
    dropped = _first(play, 'refresh', 'InstanceInfoCache.save')
    cached = _first(play, 'attach', 'InstanceInfoCache.save')
    loaded = (_first(play, 'user', '') if play.event == 'prompt'
              else _first(play, 'event', ''))
    if not play.events_saw_port:
        return ['zombie, with no event']
    return ['zombie, case %s' % ('C' if cached < dropped < loaded else 'B')]
