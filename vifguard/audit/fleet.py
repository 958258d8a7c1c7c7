# SPDX-License-Identifier: Apache-2.0

"""Audit many compute hosts at once, from one machine."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
from concurrent import futures
import contextlib
import functools
import re
import threading

from keystoneauth1 import adapter as ks_adapter
from keystoneauth1 import exceptions as ks_exc

from vifguard.audit import auditor
from vifguard.audit import deadline
from vifguard.audit import model
from vifguard.audit import text
from vifguard import errors

# From this version on, Nova also lists the hosts of a cell that is down.
_HEADERS = {'OpenStack-API-Version': 'compute 2.69'}
# A name goes into a URI and ssh's arguments, so allow no special characters.
_HOST_NAME = re.compile(r'\w[\w.-]*', re.ASCII)


def select_hosts(
    nova: ks_adapter.Adapter, wanted: Sequence[str], skipped: Sequence[str],
) -> list[str]:
    """Return the wanted compute hosts, or all if none is named."""
    try:
        services = nova.get(
            '/os-services', params={'binary': 'nova-compute'},
            headers=_HEADERS).json()['services']
        hosts = {service['host'] for service in services}
    except ks_exc.ClientException as exc:
        raise errors.Error(
            f"Cannot list Nova's hosts: {text.cause(exc)}") from None
    except (KeyError, TypeError, ValueError):
        raise errors.Error(
            "Cannot list Nova's hosts: the reply is not Nova's. Check the "
            "endpoint.") from None
    for name in (*wanted, *skipped):
        if name not in hosts:
            raise errors.Error(
                f'Nova lists no compute host {text.cause(name)}.')
    chosen = set(wanted or hosts).difference(skipped)
    if not chosen:
        raise errors.Error('There is no compute host to audit.')
    return sorted(chosen)


def address(template: str, host: str) -> str:
    if not _HOST_NAME.fullmatch(host):
        raise errors.Error('This name cannot be part of an address.')
    return template.replace('{host}', host)


def audit(
    hosts: Sequence[str], make_auditor: Callable[[str], auditor.Auditor],
    parallel: int, progress: Callable[[str], None],
) -> dict[str, model.Report]:
    """Return each host's report. One that fails stops no other."""
    turns = threading.Semaphore(parallel)

    @contextlib.contextmanager
    def give_up_turn() -> Iterator[None]:
        turns.release()
        try:
            yield
        finally:
            turns.acquire()

    def audit_host(host: str) -> model.Report:
        try:
            with turns:
                each = make_auditor(host)
                # Let another host be read while this one sleeps between looks.
                each.idle = give_up_turn
                return each.run((), delete=False)
        except ImportError:
            raise
        except errors.Error as exc:
            return model.Report(failures=[str(exc)])
        except Exception as exc:
            return model.Report(failures=[
                f'Unexpected {type(exc).__name__}: {text.cause(exc)}'])

    progress(f'Auditing {text.count(len(hosts), "host")}')
    jobs = {
        host: deadline.start(functools.partial(audit_host, host))
        for host in hosts}
    failed = 0
    for done, job in enumerate(futures.as_completed(jobs.values()), 1):
        if job.result().failures:
            failed += 1
        progress(f'Audited {done} of {len(hosts)} hosts, {failed} failed')
    return {host: job.result() for host, job in jobs.items()}
