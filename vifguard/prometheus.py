# SPDX-License-Identifier: Apache-2.0

"""Write metrics in Prometheus's text format."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
import dataclasses

import prometheus_client


@dataclasses.dataclass(eq=False)
class Metric:
    """A gauge or, if its name ends in _total, a counter."""

    name: str
    help: str
    #: The labels and the value of each series.
    samples: Iterable[tuple[Mapping[str, str], float]]

    def collect(self) -> Iterator[prometheus_client.Metric]:
        if self.name.endswith('_total'):
            family = prometheus_client.Metric(
                self.name[:-len('_total')], self.help, 'counter')
        else:
            family = prometheus_client.Metric(self.name, self.help, 'gauge')
        for labels, value in self.samples:
            family.add_sample(self.name, dict(labels), value)
        yield family


def render(metrics: Iterable[Metric]) -> str:
    """Return text for the textfile collector of the node exporter."""
    registry = prometheus_client.CollectorRegistry()
    for metric in metrics:
        registry.register(metric)
    return prometheus_client.generate_latest(registry).decode()
