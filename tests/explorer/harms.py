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

"""The second judge's evidence: what a user would complain of, on any Nova.

A harm is a fault of the fix only if stock Nova never does it in that scenario.
"""

from nova.compute import vm_states
from nova import exception
from nova.tests.fixtures import interface_traces as traces
from tests.explorer import operations
from tests.explorer import outcome as o


def may_have_been_torn_down(play):
    """Tell whether the fix was entitled to take a port that later came back.

    It was after an event, once an attach or a detach had found it gone, or
    if a sweep could see no traffic. Nothing tells those from a real delete.
    """
    scenario = play.scenario
    return scenario.fate == 'back' or scenario.fate == 'stale' and (
        scenario.work != 'rest' or play.swept_in_silence)


def missing(play, outcome, name):
    """Yield each trace that an attached port lacks, with the words for it."""
    for trace in outcome.missing(name):
        # Such a port must keep whatever it still had when it came back.
        if not (name == 'X' and play.restored_with is not None and
                may_have_been_torn_down(play) and
                trace not in play.restored_with):
            yield trace, 'attached %s is missing from the %s' % (name, trace)


def left(outcome, name):
    """Yield each trace of a port that should not be there, likewise."""
    for trace in outcome.left(name):
        yield trace, '%s %s is left in the %s' % (
            outcome.state(name), name, trace)


def has_failed(play, actor):
    """A request for a port that Neutron does not have may say so."""
    return actor.error and not (
        actor.name in ('attach', 'detach') and play.was_deleted and
        isinstance(actor.error, exception.PortNotFound))


def _of_ports(play, outcome):
    yield from outcome.strays
    for name in play.ports:
        for trace, harm in *missing(play, outcome, name), *left(outcome, name):
            # Stock Nova has no records, and they hurt nobody.
            if not trace.endswith(traces.RECORD):
                yield harm
        if outcome.state(name) == o.DELETED and not (name == 'X' and (
                play.was_deleted or play.scenario.work == 'network')):
            yield 'Nova has deleted %s' % name
    for name, request in ('K', None), ('X', 'attach'), ('Y', 'second'):
        if (outcome.server and (not request or play.has_succeeded(request)) and
                outcome.state(name) == o.FREE):
            yield '%s was attached, but is free' % name


def _of_server(play, outcome):
    server, operation = outcome.server, play.scenario.operation
    if not server:
        return
    if server.vm_state != vm_states.ACTIVE:
        yield 'the server ends %s' % server.vm_state
    if server.task_state and operation != 'stuck':
        yield 'the server ends with a task state'
    if play.has_succeeded(operation) and (
            operation == 'destroy' or
            operation in ('resize', 'migrate') and server.host == 'host1' or
            operation == 'volume' and
            operations.VOLUME_TAG not in outcome.tags):
        yield 'the effect of %s is lost' % operation


def find(play, outcome):
    harms = {*play.passing_harms, *_of_ports(play, outcome),
             *_of_server(play, outcome)}
    for actor in play.scheduler.actors:
        if not actor.is_job and has_failed(play, actor):
            harms.add('%s fails' % actor.name.rstrip('0123456789'))
        if actor.host and not actor.over:
            harms.add('%s waits for ever' % actor.family)
    return sorted(harms)
