# SPDX-License-Identifier: Apache-2.0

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
