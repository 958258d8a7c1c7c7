# SPDX-License-Identifier: Apache-2.0

"""Kill a run, or fill its disk, at each of its file operations in turn."""

import errno
import itertools
import os
import signal
import sys
import traceback

from tests.patching import base
from vifguard import errors
from vifguard.patching import installer
from vifguard.patching import transaction

NEED_SPACE = {
    'open', 'os.chmod', 'os.chown', 'os.fsync', 'os.link', 'os.mkdir',
    'os.utime'}
OPERATIONS = NEED_SPACE | {'os.remove', 'os.rename', 'os.rmdir'}
UNDISTURBED, SURVIVED, REFUSED, CRASHED = range(4)


def kill(event, first):
    os.kill(os.getpid(), signal.SIGKILL)


def terminate(event, first):
    os.kill(os.getpid(), signal.SIGTERM)


def fill_disk(event, first):
    if first or event in NEED_SPACE - {'os.fsync'}:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def disturbed(action, fault, at):
    """Run in a child, with a fault from this file operation on."""
    child = os.fork()
    if child:
        status = os.waitpid(child, 0)[1]
        return os.WEXITSTATUS(status) or -os.WTERMSIG(status)

    count = 0

    def hook(event, args):
        nonlocal count
        if event in OPERATIONS and (event != 'open' or args[2] & os.O_CREAT):
            count += 1
            if count > at:
                fault(event, first=count == at + 1)

    outcome = CRASHED
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # Python has no event for a write, but each one ends in an fsync.
        os.fsync = lambda descriptor: hook('os.fsync', ())
        sys.addaudithook(hook)
        action()
        outcome = SURVIVED if count > at else UNDISTURBED
    except errors.Error as error:
        if 'Nothing was changed. Free some space' in str(error):
            outcome = REFUSED
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(outcome)


def files(snapshot):
    """Leave out what the next run clears: empty folders and the stage."""
    return {
        path: about for path, about in snapshot.items()
        if about[-1] is not None and not path.startswith(transaction.STAGE)}


class FaultsTest(base.MadeUpNovaTestCase):
    def setUp(self):
        super().setUp()
        self.patch(os, 'fsync', lambda descriptor: None)  # For speed.

    def prepare(self, kind):
        """Start from a new Nova, and return the action to disturb."""
        self.fresh()
        for file in self.root.rglob('*'):
            os.utime(file, (1000, 1000))  # The manifest holds these.
        if kind == 'revert':
            installer.apply(self.fix)
            return lambda: installer.revert(self.nova)
        if kind == 'upgrade':
            installer.apply(self.older_fix)
        return lambda: installer.apply(self.fix)

    def everywhere(self, fault):
        """Yield after each disturbed run; then see a second run succeed."""
        for kind in ('apply', 'upgrade', 'revert'):
            action = self.prepare(kind)
            before = base.snapshot(self.root)
            action()
            after = base.snapshot(self.root)
            for at in range(500):
                action = self.prepare(kind)
                outcome = disturbed(action, fault, at)
                if outcome == UNDISTURBED:
                    break
                yield outcome, before, after
                action()
                self.assertEqual(after, base.snapshot(self.root), (kind, at))
            self.assertEqual(UNDISTURBED, outcome)
            self.assertGreater(at, 20)

    def files(self):
        return files(base.snapshot(self.root))

    def test_kill(self):
        half_done = 0
        for outcome, before, after in self.everywhere(kill):
            self.assertEqual(-signal.SIGKILL, outcome)
            if self.files() not in (files(before), files(after)):
                half_done += 1
                self.assertRefuses('interrupted', installer.status, self.fix)
                if b'helper' in self.nova.read(base.MANAGER):
                    self.assertIsNotNone(self.nova.read(base.HELPER))
                transaction.recover(self.root)
                self.assertEqual(before, base.snapshot(self.root))
        self.assertGreater(half_done, 0)

    def test_terminate_never_leaves_half(self):
        for outcome, before, after in self.everywhere(terminate):
            self.assertEqual(-signal.SIGTERM, outcome)
            self.assertIn(self.files(), (files(before), files(after)))

    def test_full_disk(self):
        for outcome, before, after in self.everywhere(fill_disk):
            if outcome == SURVIVED:
                self.assertEqual(files(after), self.files())
            else:
                self.assertEqual(REFUSED, outcome)
                self.assertEqual(before, base.snapshot(self.root))

    def killed_before_commit(self):
        """Leave every file changed, and the journal still in place."""
        self.fresh()
        stock = base.snapshot(self.root)

        def at_commit(event, first):
            if (self.root / 'nova/.vifguard-manifest.json').exists():
                kill(event, first)

        disturbed(lambda: installer.apply(self.fix), at_commit, 0)
        self.assertTrue(transaction.interrupted(self.root))
        return stock

    def test_kill_during_recovery(self):
        for at in itertools.count():
            stock = self.killed_before_commit()
            outcome = disturbed(lambda: installer.revert(self.nova), kill, at)
            installer.revert(self.nova)
            self.assertEqual(stock, base.snapshot(self.root))
            if outcome != -signal.SIGKILL:
                break
        self.assertEqual(UNDISTURBED, outcome)

    def test_recovery_keeps_a_nova_upgraded_meanwhile(self):
        self.killed_before_commit()
        base.write(self.root, {base.MANAGER: 'NEWER = 1\n'})
        installer.revert(self.nova)
        self.assertEqual(b'NEWER = 1\n', self.nova.read(base.MANAGER))
        self.assertIsNone(self.nova.read(base.HELPER))
