# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

TEST = 'nova/tests/functional/regressions/test_port_deleted_during_attach.py'

COMMIT = series.Commit(stable=True, files=(TEST,), edits=(
    # The checked-in test asserts that the fix works. This one asserts the bug.
    e.Rename(TEST, 'PortDeletedDuringAttachTest._assert_outcome',
             'self.assertIn', old='self.assertNotIn'),
    e.Rename(TEST, 'PortDeletedDuringAttachTest._assert_outcome',
             'self.assertLessEqual', old='self.assertEqual'),
    e.Rename(
        TEST,
        'PortDeletedDuringAttachTest.test_case_a_event_comes_before_the_plug',
        'self.assertTrue', old='self.assertFalse'),
))
