# SPDX-License-Identifier: Apache-2.0

"""The report of vifguard status, for Prometheus."""

import re
import time
import typing as ty

from vifguard.audit import text
from vifguard.monitoring import causes
from vifguard.monitoring import report
from vifguard.monitoring import service as services
from vifguard.monitoring import status_file
from vifguard.patching import manifest
from vifguard import prometheus


def _single(name: str, meaning: str, value: float) -> prometheus.Metric:
    return prometheus.Metric(f'vifguard_{name}', meaning, [({}, value)])


def render(files: report.Files, service: services.Service) -> str:
    metrics = [
        prometheus.Metric(
            'vifguard_patched', "Whether Nova has this version's fix.",
            [({'part': files.part or 'none'}, files.state == report.PATCHED)]),
        _single('status_timestamp_seconds', 'When this was written.',
                time.time()),
    ]
    if files.part == manifest.FULL or service.alive:
        metrics += [
            _single('service_up', 'Whether nova-compute runs the fix.',
                    service.alive),
            _single('restart_needed',
                    'Whether nova-compute has yet to load the files.',
                    service.state in (
                        services.NEEDS_RESTART, services.ABSENT)),
        ]
    if service.alive and service.status:
        metrics += _of_sweep(service.status)
        metrics += _of_ports(service.status)
    return prometheus.render(metrics)


def _of_sweep(status: status_file.Status) -> ty.Iterator[prometheus.Metric]:
    yield _single(
        'sweep_held', 'Whether an operator holds the sweep.',
        status.sweep.held)
    yield _single(
        'sweep_overdue', 'Whether a sweep should have finished by now.',
        services.is_overdue(status))
    last = status.sweep.last
    if last:
        yield _single(
            'sweep_success', 'Whether the last sweep succeeded.',
            last.outcome == 'ok')
        yield _single(
            'sweep_timestamp_seconds', 'When the last sweep finished.',
            last.finished_at)


def _of_ports(status: status_file.Status) -> ty.Iterator[prometheus.Metric]:
    ages: ty.Dict[str, ty.List[int]] = {name: [] for name in causes.NAMES}
    for port in status.pending:
        ages.setdefault(text.printable(port.cause), []).append(
            services.age(port.since))
    yield prometheus.Metric(
        'vifguard_pending_ports', 'Ports that wait for a clean-up.',
        [({'cause': cause}, len(each)) for cause, each in ages.items()])
    yield prometheus.Metric(
        'vifguard_pending_oldest_seconds', 'The longest wait among them.',
        [({'cause': cause}, max(each))
         for cause, each in ages.items() if each])
    untagged = [
        port for port in status.pending
        if port.wiring == status_file.Wiring.UNTAGGED]
    yield _single(
        'untagged_ports', "Pending ports that receive other networks' frames.",
        len(untagged))
    for name, count in status.counters.items():
        if re.fullmatch('[a-z_]+', name):
            yield _single(
                f'{name}_total', 'Counted since nova-compute started.', count)
