# SPDX-License-Identifier: Apache-2.0

"""A real Nova that vifguard 1.0.0 patched, written out here by hand."""

import base64
import hashlib
import json
import pathlib
import zlib

from tests.patching import base
from vifguard.patching import plan

MANIFEST = 'nova/.vifguard-manifest.json'
STAGE = 'nova/.vifguard-stage'
ADDED = (
    'nova/compute/interface_locks.py',
    'nova/compute/interface_queue.py',
    'nova/compute/interface_reconciler.py',
    'nova/compute/interface_sweep.py',
    'nova/compute/interface_teardown.py',
    'nova/compute/port_resources.py',
    'nova/conf/interface_sweep.py',
    'nova/network/port_presence.py',
    'nova/tests/functional/interfaces/base.py',
    'nova/tests/unit/compute/test_interface_queue.py',
    'nova/virt/libvirt/nics.py',
    'nova/virt/libvirt/unrecorded_nics.py',
    'nova/virt/nics.py',
    'nova/virt/vif_records.py',
)
HOOKS = {
    base.MANAGER: 'from nova.compute import interface_reconciler\n',
    'nova/conf/__init__.py': 'from nova.conf import interface_sweep\n',
    'nova/virt/libvirt/vif.py': 'from nova.virt import vif_records\n',
}
RECORD = {
    'state/vifs/cmp1/server/port.json':
        '{"version": 1, "gone": true, "vif": null}'}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


class UpgradeTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.nova = base.real_nova(self.folder())
        self.root = self.nova.root
        base.write(self.root, RECORD)
        self.stock = base.contents(self.root)
        self.old = {path: '# vifguard 1.0.0\n' for path in ADDED}
        for path, hook in HOOKS.items():
            self.old[path] = self.stock[path].decode() + hook

    def patch_as_version_1(self):
        files = {}
        for path, text in self.old.items():
            entry = files[path] = {
                'patched': sha256(text), 'original': None, 'mtime_ns': None}
            if path in HOOKS:
                packed = base64.b64encode(zlib.compress(self.stock[path]))
                entry.update(original=packed.decode(), mtime_ns=10 ** 18)
        base.write(self.root, {**self.old, MANIFEST: json.dumps({
            'format': 1, 'vifguard': '1.0.0', 'nova': self.nova.version,
            'files': files, 'folders': ['nova/tests/functional/interfaces']})})
        base.write(self.root, {
            f'{path.parent}/__pycache__/{path.stem}.cpython-39.pyc': 'stale'
            for path in map(pathlib.PurePath, self.old)})

    def run_on_nova(self, *arguments, status=0):
        return ''.join(
            self.vifguard(*arguments, '--nova', self.root, status=status))

    def assertHolds(self, expected):
        actual = base.contents(self.root)
        self.assertEqual([], sorted(
            path for path in {*expected, *actual}
            if expected.get(path) != actual.get(path)))

    def check_upgrade(self, *flags):
        fix = plan.make(self.nova, 'stable' if flags else 'full')
        fix = fix.for_services()
        patched = {**self.stock, **fix.files(self.stock.get)}
        self.patch_as_version_1()
        self.assertIn('vifguard 1.0.0', self.run_on_nova('status', status=1))

        self.run_on_nova('apply', *flags)
        self.assertHolds(patched)
        self.run_on_nova('status')
        self.run_on_nova('revert')
        self.assertHolds(self.stock)
        self.assertEqual(10 ** 9, (self.root / base.MANAGER).stat().st_mtime)
        self.assertFalse((self.root / MANIFEST).exists())

    def test_to_the_full_fix(self):
        self.check_upgrade()

    def test_to_the_stable_part(self):
        self.check_upgrade('--stable')

    def test_killed_apply_is_undone(self):
        base.write(self.root, self.old)
        base.write(self.root, {f'{STAGE}/journal.json': json.dumps({
            'format': 1, 'folders': ['nova/tests/functional/interfaces'],
            'files': [[p, sha256(text)] for p, text in self.old.items()]})})
        base.write(self.root, {
            f'{STAGE}/old-{index}': self.stock[path].decode()
            for index, path in enumerate(self.old) if path in HOOKS})
        self.assertIn('Undoing', self.run_on_nova('revert'))
        self.assertHolds(self.stock)
