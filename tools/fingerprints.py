# SPDX-License-Identifier: Apache-2.0

"""Regenerate the accepted fingerprints from stock Nova trees.

    python -m tools.fingerprints TREE...

Run it after any change to the stable part's code too, since a Nova that
carries that part is known by its fingerprints.

Forms that none of the trees has are dropped, unless --add is given. Read a
new form before accepting it: the fix must be right for it.
"""

import argparse
import ast
import json
import sys
import typing as ty

from vifguard import errors
from vifguard.patching import fingerprints
from vifguard.patching import installer
from vifguard.patching import render
from vifguard.patching import source
from vifguard.patching import table
from vifguard.patching import tree

Method = ty.Tuple[str, str]
#: For each method and fingerprint, the releases that have it.
Forms = ty.Dict[str, ty.Dict[str, str]]


def _sources(read: render.Reader) -> ty.Dict[str, source.Source]:
    return {
        path: source.Source(path, read(path) or b'')
        for path in dict(fingerprints.FULL)}


def _methods(files: ty.Mapping[str, source.Source]) -> ty.Set[Method]:
    return {
        (path, f'{owner.name}.{member.name}') for path, file in files.items()
        for owner in file.module.body if isinstance(owner, ast.ClassDef)
        for member in owner.body if isinstance(member, ast.FunctionDef)}


def _note(
    known: Forms, release: int, files: ty.Mapping[str, source.Source],
    methods: ty.Iterable[Method],
) -> None:
    for path, where in methods:
        forms = known.setdefault(f'{path}:{where}', {})
        form = fingerprints.of(files[path], where)
        releases = {*forms.get(form, '').split(), str(release)}
        forms[form] = ' '.join(sorted(releases))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--add', action='store_true')
    parser.add_argument('trees', metavar='TREE', nargs='+')
    args = parser.parse_args()

    data: ty.Dict[str, ty.Any] = {
        'format': fingerprints.FORMAT, 'methods': {}, 'with_stable_part': {}}
    if args.add:
        data = json.loads(fingerprints.DATA.read_bytes())
    for nova in map(tree.find, args.trees):
        stock = installer.Installation(nova).stock
        steps = [step for step in table.steps(nova.release) if step.stable]
        before = _sources(stock)
        after = _sources(lambda path: render.render_file(path, steps, stock))
        _note(data['methods'], nova.release, before, fingerprints.FULL)
        _note(data['with_stable_part'], nova.release, after,
              {*fingerprints.FULL, *(_methods(after) - _methods(before))})
    fingerprints.DATA.write_text(
        json.dumps(data, indent=2, sort_keys=True) + '\n')


if __name__ == '__main__':
    try:
        main()
    except errors.Error as error:
        sys.exit(str(error))
