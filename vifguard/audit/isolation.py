# SPDX-License-Identifier: Apache-2.0

"""Say whether [os_vif_ovs] isolate_vif is safe on a host.

The option puts a new OVS port on the dead VLAN until Neutron's OVS agent has
wired it, so no zombie is ever untagged. Older releases of os-vif put healthy
ports there too.
"""

from __future__ import annotations

import dataclasses
from importlib import metadata
import re

_OPTION = '[os_vif_ovs] isolate_vif'
_SAFE_RELEASES = 'os-vif 3.7.1 or a later 3.x, or 4.1.0 or later'
_VERSION = re.compile(r'(\d+)\.(\d+)\.(\d+)(\.?(?:a|b|rc|dev)\d*)?')


def os_vif_beside_nova() -> str | None:
    """Return the version of Nova's os-vif, if Nova is in this environment."""
    try:
        metadata.version('nova')
        return metadata.version('os-vif')
    except metadata.PackageNotFoundError:
        return None


def _harm(version: re.Match[str]) -> str | None:
    """Return what the option breaks with this os-vif, if anything."""
    numbers = tuple(int(number) for number in version.group(1, 2, 3))
    is_prerelease = bool(version.group(4))

    def precedes(*release: int) -> bool:
        return numbers < release or (numbers == release and is_prerelease)

    if precedes(3, 3, 0):  # os-vif's bug 2023300
        return 'cuts off running servers each time nova-compute starts'
    # os-vif's bug 2069543, whose fix missed 4.0.
    if precedes(3, 7, 1) or (numbers[0] == 4 and precedes(4, 1, 0)):
        return 'cuts off servers that have a trunk port'
    return None


@dataclasses.dataclass(frozen=True)
class Isolation:
    """What is known of a host. Of another machine, nothing is."""

    os_vif: str | None = None
    is_set: bool = False

    def advice(self, found_untagged: bool) -> str | None:
        """Return a note for the report, if there is anything to say."""
        version = _VERSION.match(self.os_vif or '')
        if version is None:
            if not found_untagged:
                return None
            return (
                f"Cannot read the version of nova-compute's os-vif from here. "
                f'Use {_OPTION} only with {_SAFE_RELEASES}: with others it '
                f'cuts off healthy servers. To find out, run the audit on the '
                f"host, in nova-compute's Python environment.")

        harm = _harm(version)
        if harm and self.is_set:
            return (
                f'Turn {_OPTION} off, or upgrade os-vif. With os-vif '
                f'{self.os_vif} on ML2/OVS, it {harm}.')
        if self.is_set or not found_untagged:
            return None
        if harm:
            return (
                f'Leave {_OPTION} off: with os-vif {self.os_vif} it {harm}. '
                f'It is safe with {_SAFE_RELEASES}.')
        return (
            f'Set {_OPTION} = true and restart nova-compute, so that no new '
            f'port is untagged. That is safe with os-vif {self.os_vif}.')
