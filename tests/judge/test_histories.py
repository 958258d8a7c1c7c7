# SPDX-License-Identifier: Apache-2.0

import unittest

from tests.judge import histories


class HistoryTest(unittest.TestCase):

    def test_every_history_can_be_replayed(self):
        for steps in map(histories.generate, range(300)):
            self.assertEqual(steps, histories.parse('; '.join(steps)))
        for text in histories.SET.values():
            self.assertEqual(text, '; '.join(histories.parse(text)))

    def test_three_in_five_neither_delete_nor_restore(self):
        intact = [steps for steps in map(histories.generate, range(300))
                  if not any(step.startswith(('delete', 'restore'))
                             for step in steps)]
        self.assertEqual(180, len(intact))

    def test_bad_step(self):
        self.assertRaises(ValueError, histories.parse, 'reboot s; attach s')

    def test_shrink(self):
        steps = ['wait 1'] * 5 + ['attach s a plug:4', 'stop s', 'delete a']
        self.assertEqual(['attach s a', 'delete a'], histories.shrink(
            steps, lambda some: sum('a' in s.split() for s in some) == 2))
