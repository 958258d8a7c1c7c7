# Only our members of Nova's conductor. They are copied into it by name.
# SPDX-License-Identifier: Apache-2.0

"""series/06-refused-migration: the fix's only change on controllers."""

import collections
import contextlib

from nova import exception


class ComputeTaskManager:

    @contextlib.contextmanager
    def _refusing_deleted_port(self) -> 'collections.abc.Iterator[None]':
        """Make a deleted port a failed check, not an unexpected error."""
        try:
            yield
        except exception.PortNotFound as exc:
            raise exception.MigrationPreCheckError(reason=exc.format_message())
