# SPDX-License-Identifier: Apache-2.0

"""Names that several parts of the table need."""

from __future__ import annotations

from vifguard.patching import edits as e

MANAGER = 'nova/compute/manager.py'
NETWORK_API = 'nova/network/neutron.py'
MANAGER_TESTS = 'nova/tests/unit/compute/test_compute_mgr.py'

INTERFACES = 'nova/compute/interfaces/'
UNIT = 'nova/tests/unit/compute/interfaces/'
FUNCTIONAL = 'nova/tests/functional/interfaces/'
REGRESSIONS = 'nova/tests/functional/regressions/'
NETWORK_TESTS = 'nova/tests/unit/network/test_neutron.py'
NOTES = 'releasenotes/notes/'

ATTACH = 'ComputeManager._attach_interface'
DETACH = 'ComputeManager._detach_interface'
EVENT_HANDLER = 'ComputeManager._process_instance_vif_deleted_event'


def typed(release: int, *paths: str) -> tuple[e.AddLine, ...]:
    """Put modules on the list that Nova's mypy checks."""
    listing = ('pyproject.toml' if release >= 33 else
               'setup.cfg' if release >= 29 else 'mypy-files.txt')
    return tuple(e.AddLine(listing, MANAGER, path) for path in paths)


def step(
    release: int, name: str, files: tuple[str, ...],
    *edits: e.Edit | e.AddLine,
) -> e.Step:
    """Make a step whose new modules go on that list."""
    modules = [path for path in files if path.startswith('nova/') and
               not path.startswith('nova/tests/') and '__init__' not in path]
    return e.Step(name, files, (*edits, *typed(release, *modules)))
