# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""The change to Nova: our files, and the hooks in its own.

Both apply and export render this table, and every difference between Nova's
releases is here. Each module has one part of the series.
"""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import hardening
from vifguard.patching.table import independent
from vifguard.patching.table import rebuild
from vifguard.patching.table import stable


def steps(release: int) -> tuple[e.Step, ...]:
    """Return the commits of the series for this major version of Nova."""
    return (
        *stable.steps(release),
        *independent.steps(release),
        *hardening.steps(release),
        rebuild.step(release),
    )
