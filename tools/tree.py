# SPDX-License-Identifier: Apache-2.0

"""Build a Nova to test, out of hard links to the installed one.

    python -m tools.tree DIR patched|stable|stock

"stable" has only the stable part of the fix, and "stock" none of it. Both get
our test files, so that the same tests can be played on all three.

Run Python in DIR, or with DIR on PYTHONPATH, to use the result. Never edit
a file there in place: it is also the installed Nova's.
"""

import argparse
import dataclasses
import os
import pathlib
import shutil
import subprocess
import sys

from tools import suites
from vifguard import errors
from vifguard.patching import installer
from vifguard.patching import manifest
from vifguard.patching import plan
from vifguard.patching import render
from vifguard.patching import transaction
from vifguard.patching import tree

_MARK = '.made-by-tools.tree'


def _link(original: str, copy: str) -> None:
    try:
        os.link(original, copy)
    except OSError:
        shutil.copy2(original, copy)


def plan_for(nova: tree.Tree, stable: bool) -> plan.Plan:
    return plan.make(nova, manifest.STABLE if stable else manifest.FULL)


def copy(folder: pathlib.Path) -> tree.Tree:
    """Fill a folder with an unpatched copy of the installed Nova."""
    installed = tree.find()
    if (folder / _MARK).exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise errors.Error(f'{folder} holds other files; name a new folder.')
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    for part in ('nova', 'nova-*.dist-info'):
        for original in installed.root.glob(part):
            shutil.copytree(
                original, folder / original.name, copy_function=_link)
    # Nova's fixtures look for api-paste.ini beside the package.
    shutil.copytree(pathlib.Path(sys.prefix, 'etc/nova'), folder / 'etc/nova')
    nova = dataclasses.replace(installed, root=folder.resolve())
    installer.revert(nova)
    return nova


def build(
    folder: pathlib.Path, patched: bool, stable: bool = False,
) -> tree.Tree:
    nova = copy(folder)
    full = plan_for(nova, stable=False)
    # apply passes over a test file that does not fit. Here that is a fault.
    tests = {
        path: render.render_file(path, full.steps, nova.read)
        for path in render.paths(full.steps) if path.startswith('nova/tests/')}
    if patched:
        installer.apply(plan_for(nova, stable))
    # Nova's own tests stay as this part has them.
    transaction.commit(nova.root, [
        transaction.Change(path, content) for path, content in tests.items()
        if nova.read(path) is None])
    return nova


def our_tests(
    nova: tree.Tree, kind: str, stable: bool = False,
) -> suites.Modules:
    """Select the unit or functional tests that the fix has added to a tree."""
    return {
        suites.module_name(path): ''
        for step in plan_for(nova, stable).steps
        for path in step.files
        if suites.is_test(path, kind) and (nova.root / path).exists()}


def unpack(work: pathlib.Path) -> tree.Tree:
    """Unpack the installed release's source archive, which has doc/ too."""
    version = tree.find().version
    archive = pathlib.Path(sys.prefix, f'nova-{version}.tar.gz')
    if not archive.exists():
        subprocess.check_call([
            sys.executable, '-m', 'pip', 'download', '--quiet', '--no-deps',
            '--no-binary', 'nova', '--dest', sys.prefix, f'nova=={version}'])
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    # Root would otherwise give the files to the archive's owner.
    subprocess.check_call(['tar', '--no-same-owner', '-xf', archive], cwd=work)
    return tree.find(str(work / f'nova-{version}'))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('folder', metavar='DIR', type=pathlib.Path)
    parser.add_argument('kind', choices=('patched', 'stable', 'stock'))
    args = parser.parse_args()
    try:
        nova = build(args.folder, args.kind != 'stock', args.kind == 'stable')
        print(f'{args.kind}: {nova}')
    except errors.Error as error:
        sys.exit(str(error))


if __name__ == '__main__':
    main()
