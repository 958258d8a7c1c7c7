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

"""The first judge: what the whole fix promises, whatever stock Nova does.

Each check yields complaints.
"""

from nova.compute import vm_states
from nova.tests.fixtures import interface_traces as traces
from tests.explorer import harms
from tests.explorer import limits
from tests.explorer import outcome as o
from tests.explorer import play as plays
from tests.explorer import scheduler as s


def _first(play, actor, action):
    """Return the number of the first such step, or one past the last."""
    timeline = play.scheduler.timeline
    return next((number for number, step in enumerate(timeline)
                 if step.actor == actor and action in step.action),
                len(timeline))


def _nobody_waits(play):
    for actor in play.scheduler.unfinished():
        if actor.host:
            yield 'deadlock: %s waits for %s' % (
                actor.name, actor.point.action)
    for step in play.scheduler.timeline:
        if (step.actor.rstrip('0123456789') in (
                'user', 'event', 'sweep', plays.LATER) and
                step.action.startswith(('lock', 'libvirt', 'Neutron'))):
            yield '%s may wait for %s' % (step.actor, step.action)


def _answers_are_true(play):
    if play.scenario.operation or play.restored_with is not None:
        return
    for actor in play.scheduler.actors:
        if (harms.has_failed(play, actor) and
                play.scheduler.victim not in (
                    s.CRASH, s.victim(actor.name, s.FAILS))):
            yield '%s raised %s' % (actor.name, type(actor.error).__name__)
    if play.has_succeeded('attach') and play.was_deleted and (
            _first(play, 'user', '') <
            _first(play, 'attach', 'attachDeviceFlags')):
        yield 'the attach of a deleted port succeeded'


def _is_at_rest(outcome):
    server = outcome.server
    return not outcome.has_other_copy and (
        not server or not server.task_state and server.vm_state in (
            vm_states.ACTIVE, vm_states.STOPPED, vm_states.ERROR))


def _complaints(play, outcome, name):
    """Yield what is wrong with a port, less the limits of the fix."""
    for trace, complaint in (*harms.missing(play, outcome, name),
                             *harms.left(outcome, name)):
        if not limits.cover(play, outcome, name, trace):
            yield trace, complaint


def _nothing_is_left(play, outcome):
    if ('X' in play.ports and outcome.state('X') == o.DELETED and
            _is_at_rest(outcome)):
        for _trace, complaint in _complaints(play, outcome, 'X'):
            yield complaint


def _hosts_unplug(play, outcome):
    """A host unplugs what it plugged, even if the port lives on."""
    for name in play.ports if _is_at_rest(outcome) else ():
        # A server whose delete has failed can keep the NIC of a freed port.
        keeps_nic = traces.PERSISTENT_XML in outcome.traces[name]
        for trace, complaint in _complaints(play, outcome, name):
            if trace.endswith((traces.HOST_PLUG, traces.RECORD)) and (
                    trace.startswith(o.OTHER_HOST) or
                    outcome.state(name) != o.ATTACHED and not keeps_nic):
                yield complaint


def _all_or_nothing(play, outcome):
    """Check the ports that live, unless an operation has had its way."""
    if play.scenario.operation:
        return
    yield from outcome.strays
    for name in play.ports:
        for _trace, complaint in _complaints(play, outcome, name):
            yield complaint
    for step in play.scheduler.timeline:
        if step.action.endswith(' K') and (
                'unplug' in step.action or 'detach' in step.action):
            yield '%s touched K' % step.actor


def needs_no_sweep(play):
    """The sweep may help only after a fault, or if nothing else can know."""
    return not play.scheduler.victim and (
        play.events_saw_port or not play.scenario.operation and any(
            actor.name == 'attach' and actor.error
            for actor in play.scheduler.actors))


def before_the_sweep(play, outcome):
    # Only the server's own host gets the event.
    return [complaint for complaint in _nothing_is_left(play, outcome)
            if o.OTHER_HOST not in complaint]


def at_the_end(play, outcome):
    return [*_nobody_waits(play), *_answers_are_true(play),
            *_nothing_is_left(play, outcome), *_hosts_unplug(play, outcome),
            *_all_or_nothing(play, outcome)]


def zombie(play, outcome):
    """Look only for a zombie NIC, and tell which case has made it."""
    if traces.LIVE_XML not in outcome.traces.get('X', ()) or (
            outcome.state('X') != o.DELETED):
        return []
    if any(play.events_saw_port):
        return ['zombie, case A']
    dropped = _first(play, 'refresh', 'InstanceInfoCache.save')
    cached = _first(play, 'attach', 'InstanceInfoCache.save')
    loaded = _first(
        play, 'user' if play.scenario.fate == 'prompt' else 'event', '')
    if not play.events_saw_port:
        return ['zombie, with no event']
    return ['zombie, case %s' % ('C' if cached < dropped < loaded else 'B')]
