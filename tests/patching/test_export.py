# SPDX-License-Identifier: Apache-2.0

import subprocess

from tests.patching import base
from vifguard.patching import export
from vifguard.patching import installer

AUTHOR = 'Zoë Tester <zoe@example.org>'


class ExportTest(base.MadeUpNovaTestCase):
    def setUp(self):
        super().setUp()
        self.make_checkout()

    def export(self, author=AUTHOR, signoff=False, trailers=(), stable=False):
        output = self.folder() / 'new'
        by = export.submitter(self.root, author, signoff, trailers)
        before = base.snapshot(self.root)
        fix = self.stable_fix if stable else self.fix
        export.write(export.build(fix, by), output)
        self.assertEqual(before, base.snapshot(self.root))
        return sorted(output.iterdir())

    def applied(self):
        installer.apply(self.fix)
        files = base.contents(self.root)
        installer.revert(self.nova)
        return files

    def test_git_am_gives_what_apply_gives(self):
        applied = self.applied()
        base.commit_all(self.root)
        base.git(self.root, 'am', *self.export())
        self.assertEqual(applied, base.contents(self.root))
        self.assertEqual(
            f'{AUTHOR} Sweep: now and then\n{AUTHOR} Take a lock\n',
            base.git(self.root, 'log', '-2', '--format=%an <%ae> %s'))

    @base.needs_patch
    def test_patch_p1_gives_what_apply_gives(self):
        applied = self.applied()
        for patch in self.export():
            subprocess.run(
                ['patch', '-p1', '--silent', '--fuzz=0', '--input', patch],
                cwd=self.root, check=True)
        self.assertEqual(applied, base.contents(self.root))

    def test_crlf_tree(self):
        base.write(self.root, {
            base.MANAGER: base.STOCK[base.MANAGER].replace('\n', '\r\n')})
        applied = self.applied()
        base.commit_all(self.root)
        base.git(self.root, 'am', '--keep-cr', *self.export())
        self.assertEqual(applied, base.contents(self.root))

    def test_stable_stops_early(self):
        base.commit_all(self.root)
        [patch] = self.export(stable=True)
        base.git(self.root, 'am', patch)
        self.assertEqual(
            b'def lock():\n    pass\n', self.nova.read(base.HELPER))
        self.assertNotIn(b'sweep', self.nova.read(base.MANAGER))

    def test_trailers_form_one_block(self):
        base.commit_all(self.root)
        patches = self.export(signoff=True, trailers=['Assisted-By: a {b}'])
        base.git(self.root, 'am', patches[0])
        self.assertEqual(
            ['Topic: locks', 'Generated-By: Claude',
             'Change-Id: If3fbf08fd2de99386221f7f97cd5bf3e5f298d73',
             'Assisted-By: a {b}', f'Signed-off-by: {AUTHOR}'],
            base.git(self.root, 'log', '-1', '--format=%(trailers)')
            .strip().split('\n'))

    def test_signs_nothing_unasked_and_names_no_tool(self):
        for patch in self.export():
            self.assertNotIn(b'Signed-off-by', patch.read_bytes())
            self.assertNotIn(b'vifguard', patch.read_bytes())

    def test_patched_tree_exports_the_same_series(self):
        stock = [patch.read_bytes() for patch in self.export()]
        installer.apply(self.fix)
        self.assertEqual(stock, [p.read_bytes() for p in self.export()])

    def test_author_comes_from_git(self):
        self.assertRefuses('needs your name', self.export, None, signoff=True)
        self.assertIn(b'Unknown author', self.export(None)[0].read_bytes())
        base.commit_all(self.root)
        base.git(self.root, 'config', 'user.name', 'Own Name')
        base.git(self.root, 'config', 'user.email', 'own@example.org')
        self.assertIn(
            b'\nSigned-off-by: Own Name <own@example.org>\n',
            self.export(None, signoff=True)[0].read_bytes())

    def test_bad_words(self):
        for trailer in ('', 'no colon', 'A: b\n---', 'A: '):
            self.assertRefuses('--trailer', self.export, trailers=[trailer])
        for author in ('nobody', '<a@b>', 'A <a@b>\nSubject: x'):
            self.assertRefuses('NAME <ADDRESS>', self.export, author)

    def test_never_mixes_with_other_patches(self):
        output = self.export()[0].parent
        self.assertRefuses('already holds patches', export.write, {}, output)

    def test_writes_all_or_nothing(self):
        output = self.folder()
        self.assertRefuses(
            'Cannot write', export.write,
            {'1.patch': b'', 'absent/2.patch': b''}, output)
        self.assertEqual([], list(output.iterdir()))
