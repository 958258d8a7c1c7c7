# SPDX-License-Identifier: Apache-2.0

"""Read from the services' logs when work ends, and what it asked Neutron."""

from collections import abc
import contextlib
import os
import re
import typing as ty

from lab.runtime import services
from lab import util

POLL = 0.01


@contextlib.contextmanager
def following(service: str) -> abc.Iterator[ty.TextIO]:
    daemon, = services.named(service)
    with daemon.log.open(errors='replace') as log:
        log.seek(0, os.SEEK_END)
        yield log


@contextlib.contextmanager
def until(pattern: str, count: int = 1) -> abc.Iterator[None]:
    """Leave the block once nova-compute has logged this, so many times."""
    with following('nova-compute') as log:
        yield
        text, found = '', 0

        def seen() -> bool:
            nonlocal text, found
            lines, _, text = (text + log.read()).rpartition('\n')
            found += len(re.findall(pattern, lines))
            return found >= count

        util.wait(repr(pattern), seen, pause=POLL)


def count_requests(log: str) -> int:
    """Count the proxy's lines, by the id of the request that caused each.

    If any request to Nova wrote to Neutron, count only those that did. The
    others are events that came meanwhile.
    """
    requests = re.findall(r'(\S+) (GET|PUT|POST|DELETE) /', log)
    work = {origin for origin, method in requests if method != 'GET'}
    return sum(origin in work or not work for origin, _ in requests)
