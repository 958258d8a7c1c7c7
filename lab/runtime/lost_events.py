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

"""Lose Neutron's news of a deleted port on its way into nova-api."""

import typing as ty

import webob
import webob.dec

from lab import paths

# An empty file here, named after a port, loses that port's event.
FOLDER = paths.RUN / 'lost-events'


def _is_lost(event: dict[str, str]) -> bool:
    return event['name'] == 'network-vif-deleted' and any(
        file.name == event.get('tag') for file in FOLDER.glob('*'))


def wrap(application: ty.Any) -> ty.Any:
    def serve(request: ty.Any) -> ty.Any:
        if request.path.endswith('/os-server-external-events'):
            events = request.json['events']
            lost = list(filter(_is_lost, events))
            for event in lost:
                print(f'Losing event {event["name"]}:{event["tag"]}',
                      flush=True)
            kept = [event for event in events if event not in lost]
            if lost and not kept:
                return webob.Response(json={'events': []})
            request.json = {'events': kept}
        return application

    return webob.dec.wsgify(serve)
