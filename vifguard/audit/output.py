# SPDX-License-Identifier: Apache-2.0

"""Lay reports out as rows, metrics and a summary, and show progress."""

from __future__ import annotations

import argparse
import collections
from collections.abc import Sequence
import textwrap
import time
import typing as ty

from vifguard.audit import model
from vifguard.audit import text
from vifguard import errors

#: By the name of the host.
Reports = ty.Mapping[str, model.Report]

COLUMNS = (
    'server', 'name', 'port', 'mac', 'device', 'problem', 'detail', 'remedy')
FLEET_COLUMNS = (*COLUMNS, 'host')
STACKED_COLUMNS = ('Server', 'Port', 'Problem')

_UUID_WIDTH = 36
_PROBLEM_WIDTH = 42


def chosen_columns(
    args: argparse.Namespace, columns: Sequence[str],
) -> list[str]:
    """Return what -c and --sort-column name. Each must be one of these."""
    chosen: list[str] = args.columns + args.sort_columns
    for column in chosen:
        if column not in columns:
            raise errors.Error(
                f'No column {text.cause(column)}. Choose from '
                f'{", ".join(columns)}.')
    return chosen


def _cells(reports: Reports, formatter: str) -> list[dict[str, str]]:
    """Return each finding's values by column, safe in this format."""
    found = [
        (host, finding) for host, report in reports.items()
        for finding in report.findings]
    # A leak between networks comes first, whichever host has it.
    found.sort(
        key=lambda pair: pair[1].problem is not model.Problem.OVS_UNTAGGED)
    cells = []
    for host, finding in found:
        values = {
            'server': finding.server, 'name': finding.name,
            'port': finding.port, 'mac': finding.mac, 'device': finding.device,
            'problem': finding.problem.value, 'detail': finding.detail,
            'remedy': finding.remedy, 'host': host}
        cells.append({
            column: text.cell(value, formatter)
            for column, value in values.items()})
    return cells


def rows(
    reports: Reports, columns: Sequence[str], formatter: str,
) -> list[list[str]]:
    return [
        [cells[column] for column in columns]
        for cells in _cells(reports, formatter)]


def _stack(values: Sequence[str], width: int) -> str:
    return '\n'.join(
        textwrap.fill(each, width, break_on_hyphens=False) for each in values)


def stacked_rows(reports: Reports, fleet: bool) -> list[list[str]]:
    """Return the findings folded into STACKED_COLUMNS, to fit a terminal."""
    stacked = []
    for cells in _cells(reports, 'table'):
        server = [cells['server'], cells['name']]
        if fleet:
            server.append(f'on {cells["host"]}')
        port = [cells['port'], cells['mac'], cells['device']]
        problem = [cells['problem'], cells['detail'], cells['remedy']]
        stacked.append([
            _stack(server, _UUID_WIDTH), _stack(port, _UUID_WIDTH),
            _stack(problem, _PROBLEM_WIDTH)])
    return stacked


def metrics(reports: Reports) -> str:
    """Return Prometheus text. No report means that the audit failed."""
    from vifguard import prometheus

    counts = []
    for host, report in reports.items():
        remaining = collections.Counter(
            each.problem for each in report.findings if not each.outcome)
        for problem in model.Problem:
            # Omit the zeros of a host that failed: they would say it is clean.
            if remaining[problem] or not report.failures:
                labels = {'host': host, 'problem': problem.value}
                counts.append((labels, remaining[problem]))
    successes = [
        ({'host': host}, int(not report.failures))
        for host, report in reports.items()]
    return prometheus.render([
        prometheus.Metric(
            'vifguard_audit_findings', 'Findings that remain.', counts),
        prometheus.Metric(
            'vifguard_audit_success', 'Whether the host could be judged.',
            successes or [({}, 0)]),
        prometheus.Metric(
            'vifguard_audit_timestamp_seconds', 'When the audit ended.',
            [({}, time.time())])])


def remarks(reports: Reports, fleet: bool) -> list[str]:
    """Return the notes, the failures and the summary."""
    lines = []
    for host, report in reports.items():
        prefix = f'{text.cause(host)}: ' if fleet else ''
        lines += [prefix + line for line in report.notes + report.failures]
    judged = [report for report in reports.values() if not report.failures]
    if not judged:
        return lines

    servers = text.count(sum(each.servers for each in judged), 'server')
    nics = text.count(sum(each.nics for each in judged), 'NIC')
    plugs = text.count(sum(each.plugs for each in judged), 'OVS port')
    where = f' on {text.count(len(judged), "host")}' if fleet else ''
    verdict = _verdict(reports)
    if failed := len(reports) - len(judged):
        verdict += f', but {text.count(failed, "other host")} failed'
    lines.append(f'Checked {servers}, {nics} and {plugs}{where}: {verdict}.')
    return lines


def _verdict(reports: Reports) -> str:
    outcomes = [
        finding.outcome for report in reports.values()
        for finding in report.findings]
    if not outcomes:
        return 'clean'
    verdict = text.count(len(outcomes), 'finding')
    for outcome in model.Outcome:
        if outcome in outcomes:
            verdict += f', {outcomes.count(outcome)} {outcome.value}'
    return verdict


class Progress:
    """One line that rewrites itself, on a terminal only."""

    def __init__(self, stream: ty.TextIO, wanted: bool) -> None:
        self._stream = stream
        self._shown = wanted and stream.isatty()

    def __call__(self, message: str) -> None:
        if self._shown:
            self._stream.write(f'\r\x1b[K{text.printable(message)}')
            self._stream.flush()
