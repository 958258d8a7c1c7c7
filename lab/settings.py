# SPDX-License-Identifier: Apache-2.0

"""What the user has chosen for this lab. It outlasts "down"."""

import dataclasses
import json
import re
import typing as ty

from lab import paths
from lab.runtime import hosts as lab_hosts
from lab import util
from vifguard import errors

FILE = paths.STATE / 'settings.json'
BACKENDS = ('ovs', 'ovn')
# Those of Nova's that run on Debian 12's Python.
RELEASES = (31, 32, 33, 34)
# Where Nova runs, and which Nova can run there.
PLACES = (*(host.name for host in lab_hosts.ALL), 'controllers')
# No patch, the default install (the fix alone), and a full install.
KINDS = ('stock', 'stable', 'full')
INSTALLS = KINDS[1:]
TARGETS = ('nova', 'nova-compute', 'neutron', 'neutron-ovs')
_VERSION = 3


def kind_named(word: str) -> str:
    """Return the kind of Nova that a word names. "patched" means "full"."""
    return 'full' if word == 'patched' else word


def on_hosts(kind: str, **others: str) -> dict[str, str]:
    """Choose one kind of Nova for the hosts, under stock controllers."""
    return {**dict.fromkeys(PLACES, kind), 'controllers': 'stock', **others}


@dataclasses.dataclass
class Settings:
    release: int = RELEASES[-1]
    backend: str = 'ovs'
    host_count: int = 1
    # One of KINDS for each of PLACES.
    nova: dict[str, str] = dataclasses.field(
        default_factory=lambda: on_hosts('stable'))
    # Set by the tests, and cleared by "up". It overrides the options.
    sweep_interval: ty.Optional[int] = None
    # SECTION.OPTION=VALUE words, for each of TARGETS.
    options: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    # More of the same, which a test has set. The next command clears them.
    test_options: dict[str, list[str]] = dataclasses.field(
        default_factory=dict)

    @property
    def hosts(self) -> tuple[lab_hosts.Host, ...]:
        return lab_hosts.ALL[:self.host_count]

    def save(self) -> None:
        util.write(FILE, json.dumps(
            {'version': _VERSION, **dataclasses.asdict(self)}, indent=2))


def load() -> Settings:
    if not FILE.exists():
        return Settings()
    try:
        stored = json.loads(FILE.read_text())
        version = stored.pop('version')
        if version == 1:
            kind = 'full' if stored.pop('patched') else 'stock'
            return Settings(nova=on_hosts(kind), **stored)
        if version in (2, _VERSION):
            kinds = stored.pop('nova')
            return Settings(
                nova={place: kind_named(kinds[place]) for place in PLACES},
                **stored)
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise errors.Error(
        f'{FILE} is damaged or from another version of the lab: delete it')


def as_ini(options: list[str]) -> str:
    text = ''
    for option in options:
        parts = re.fullmatch(r'([\w-]+)\.(\w+)=([^\r\n]*)', option)
        if not parts:
            raise errors.Error(f'{option!r} is not SECTION.OPTION=VALUE')
        text += '[{}]\n{} = {}\n'.format(*parts.groups())
    return text
