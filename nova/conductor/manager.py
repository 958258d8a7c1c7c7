# Only our members of Nova's conductor. They are copied into it by name.
# SPDX-License-Identifier: Apache-2.0

"""series/05-refused-migration: the fix's only change on controllers."""

from oslo_utils import excutils

from nova import exception


class ComputeTaskManager:

    @excutils.exception_filter
    def _refusing_deleted_port(self, exc: BaseException) -> bool:
        """Make a deleted port a failed check, and let other errors pass."""
        if isinstance(exc, exception.PortNotFound):
            raise exception.MigrationPreCheckError(reason=exc.format_message())
        return False
