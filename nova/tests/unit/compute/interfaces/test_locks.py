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

import threading

import testtools

from nova.compute.interfaces import locks
from nova import test


class AccountingLockTest(test.NoDBTestCase):

    def setUp(self):
        super().setUp()
        self.lock = locks.AccountingLock()

    def is_free(self, instance_uuid):
        with self.lock.exclusive_if_free(instance_uuid) as free:
            return free

    def test_writer_gives_way_until_the_last_reader_leaves(self):
        with self.lock.shared('a'):
            with self.lock.shared('a'):
                self.assertFalse(self.is_free('a'))
            self.assertFalse(self.is_free('a'))
            self.assertTrue(self.is_free('b'))
        self.assertTrue(self.is_free('a'))

    def test_reader_waits_for_the_writer(self):
        waiting, order = threading.Event(), []
        real_wait = self.lock._changed.wait
        self.lock._changed.wait = lambda timeout: (waiting.set(), real_wait())

        def read():
            with self.lock.shared('a'):
                order.append('reader')
            waiting.set()

        reader = threading.Thread(target=read)
        with self.lock.exclusive_if_free('a'):
            reader.start()
            waiting.wait()
            order.append('writer')
        reader.join()
        self.assertEqual(['writer', 'reader'], order)

    def test_overlap_is_remembered_until_the_lock_is_free(self):
        with self.lock.shared('a'):
            self.assertFalse(self.lock.has_overlapped('a'))
            with self.lock.shared('a'):
                pass
            self.assertTrue(self.lock.has_overlapped('a'))
        self.assertFalse(self.lock.has_overlapped('a'))

    def test_nothing_is_kept_after_an_error(self):
        for hold in (self.lock.shared, self.lock.exclusive_if_free):
            with testtools.ExpectedException(ValueError), hold('a'):
                raise ValueError()
        self.assertFalse(self.lock._readers or self.lock._writers)
