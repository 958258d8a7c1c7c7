# SPDX-License-Identifier: Apache-2.0

"""Lay reports out as rows, metrics and a summary, and show progress."""

from __future__ import annotations

import argparse
import collections
from collections.abc import Mapping
from collections.abc import Sequence
import textwrap
import time
import typing as ty

from vifguard.audit import model
from vifguard.audit import text
from vifguard import errors

if ty.TYPE_CHECKING:
    from vifguard.audit import auditor

    #: By the name of the host.
    Reports = Mapping[str, auditor.Report]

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


def rows(
    reports: Reports, columns: Sequence[str], formatter: str,
) -> list[list[str]]:
    """Return a row for each finding, safe in this format."""
    found = [
        (host, each) for host, report in reports.items()
        for each in report.findings]
    # A leak between networks comes first, whichever host has it.
    found.sort(
        key=lambda pair: pair[1].problem is not model.Problem.OVS_UNTAGGED)
    return [
        [text.cell(value, formatter) for value in (
            each.server, each.name, each.port, each.mac, each.device,
            each.problem.value, each.detail, each.remedy, host,
        )[:len(columns)]]
        for host, each in found]


def stacked_rows(reports: Reports, columns: Sequence[str]) -> list[list[str]]:
    """Return rows() folded into STACKED_COLUMNS, to fit a terminal."""
    def stack(width: int, *values: str) -> str:
        return '\n'.join(
            textwrap.fill(each, width, break_on_hyphens=False)
            for each in values)

    return [
        [stack(_UUID_WIDTH, server, name, *(f'on {each}' for each in host)),
         stack(_UUID_WIDTH, port, mac, device),
         stack(_PROBLEM_WIDTH, problem, detail, remedy)]
        for server, name, port, mac, device, problem, detail, remedy, *host
        in rows(reports, columns, 'table')]


def metrics(reports: Reports) -> str:
    """Return Prometheus text. No report means that the audit failed."""
    from vifguard import prometheus

    counts = []
    for host, report in reports.items():
        found = collections.Counter(
            each.problem for each in report.findings if not each.deleted)
        counts += [
            ({'host': host, 'problem': problem.value}, found[problem])
            # Omit the zeros of a host that failed: they would say it is clean.
            for problem in (found if report.failures else model.Problem)]
    outcomes = [
        ({'host': host}, int(not report.failures))
        for host, report in reports.items()]
    return prometheus.render([
        prometheus.Metric(
            'vifguard_audit_findings', 'Findings that remain.', counts),
        prometheus.Metric(
            'vifguard_audit_success', 'Whether the host could be judged.',
            outcomes or [({}, 0)]),
        prometheus.Metric(
            'vifguard_audit_timestamp_seconds', 'When the audit ended.',
            [({}, time.time())])])


def remarks(reports: Reports, fleet: bool) -> list[str]:
    """Return the notes, the failures and the summary."""
    lines = [
        f'{text.cause(host)}: {line}' if fleet else line
        for host, report in reports.items()
        for line in report.notes + report.failures]
    judged = [report for report in reports.values() if not report.failures]
    if not judged:
        return lines
    findings = [
        each for report in reports.values() for each in report.findings]
    verdict = text.count(len(findings), 'finding') if findings else 'clean'
    if deleted := sum(each.deleted for each in findings):
        verdict += f', {deleted} deleted'
    if failed := len(reports) - len(judged):
        verdict += f', but {text.count(failed, "other host")} failed'
    return lines + [
        f'Checked {text.count(sum(r.servers for r in judged), "server")}, '
        f'{text.count(sum(r.nics for r in judged), "NIC")} and '
        f'{text.count(sum(r.plugs for r in judged), "OVS port")}' +
        (f' on {text.count(len(judged), "host")}' if fleet else '') +
        f': {verdict}.']


class Progress:
    """One line that rewrites itself, on a terminal only."""

    def __init__(self, stream: ty.TextIO, wanted: bool) -> None:
        self._stream = stream
        self._shown = wanted and stream.isatty()

    def __call__(self, message: str) -> None:
        if self._shown:
            self._stream.write(f'\r\x1b[K{text.printable(message)}')
            self._stream.flush()
