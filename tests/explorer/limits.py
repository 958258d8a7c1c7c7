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

"""What the fix does not promise, each with its reason.

Only the first judge heeds these. The second still fails any of them that stock
Nova does not show.
"""

from nova.tests.fixtures import interface_traces as traces
from tests.explorer import outcome as o
from tests.explorer import scenarios
from tests.explorer import scheduler as s

METADATA = (traces.DEVICE_METADATA, traces.DOMAIN_METADATA)


def _attach_died_after_the_hot_plug(play, outcome, name):
    return play.scheduler.victim == s.CRASH and (
        traces.LIVE_XML in outcome.traces[name] and name != 'K')


def _of_a_living_port(play, outcome, name, trace):
    scenario = play.scenario
    # Nova never learns the id of a port whose creation has timed out.
    yield name == 'X' and any(
        step.fault == s.TIMES_OUT and 'create_port' in step.action
        for step in play.scheduler.timeline)
    # It is for the hypervisor's information, and a failure is only logged.
    yield trace == traces.DOMAIN_METADATA and play.scheduler.victim
    # The NIC works, but what the attach had yet to save died with it.
    yield trace in (*METADATA, traces.PCI_REQUEST) and (
        _attach_died_after_the_hot_plug(play, outcome, name))
    # Each of two overlapping requests saves its own copy of the server.
    yield trace in (*METADATA, traces.PCI_REQUEST) and name != 'K' and (
        'second' in scenario and scenario.work != 'rest')
    # A refresh drops a port that Neutron lacks, until the next operation.
    yield trace in (traces.INFO_CACHE, traces.DOMAIN_METADATA) and (
        name == 'X' and play.restored_with is not None)


def _of_any_port(play, trace):
    # An account that sees no port's request cannot tell what is surplus. The
    # record stays, so that the release follows once the account is mended.
    yield trace in (o.ALLOCATION, traces.RECORD) and (
        scenarios.WEAK in play.scenario and play.scenario.has_bandwidth)
    # An unplug resets a VF, which by then may be another guest's.
    yield trace == o.OTHER_HOST + traces.HOST_PLUG and play.scenario.has_vfs


def cover(play, outcome, name, trace):
    """Tell whether this trace of this port may be missing, or left."""
    return any(_of_any_port(play, trace)) or (
        outcome.state(name) == o.ATTACHED and
        any(_of_a_living_port(play, outcome, name, trace)))
