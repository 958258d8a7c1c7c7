# SPDX-License-Identifier: Apache-2.0

"""The change to Nova: our files, and the hooks in its own.

Both apply and export render this table, and every difference between Nova's
releases is here. Each module has one part of the series.
"""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import collector
from vifguard.patching.table import independent
from vifguard.patching.table import rebuild
from vifguard.patching.table import stable


def steps(release: int) -> tuple[e.Step, ...]:
    """Return the commits of the series for this major version of Nova."""
    return (
        *stable.steps(release),
        *independent.steps(release),
        *collector.steps(release),
        rebuild.step(release),
    )
