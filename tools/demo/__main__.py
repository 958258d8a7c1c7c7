# SPDX-License-Identifier: Apache-2.0

"""Play the race on a stock Nova and on the default install, and compare."""

import argparse
import itertools
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import typing as ty

from tools import suites
from tools import tree

Seen = ty.Dict[str, ty.Any]


def play(title: str, root: pathlib.Path) -> Seen:
    print(f'{title}: starting the API, conductor, scheduler and compute '
          f'services', flush=True)
    with tempfile.NamedTemporaryFile() as result:
        process = subprocess.run(
            [sys.executable, '-m', 'tools.demo.play', result.name], cwd=root,
            env=dict(os.environ, OS_STDOUT_CAPTURE='1',
                     PYTHONPATH=f'{root}{os.pathsep}{suites.CHECKOUT}'),
            stderr=subprocess.PIPE, text=True)
        if process.returncode:
            sys.exit(f'{process.stderr[-4000:]}\n{title} did not get through '
                     f'the demo.')
        return json.load(result)


def column(seen: Seen) -> ty.Dict[str, ty.List[str]]:
    return {
        'server add port': [f'HTTP {seen["status"]}'],
        "Neutron's ports": seen['ports'],
        "the guest's NICs": [
            mac if mac in seen['ports'] else f'{mac} ZOMBIE'
            for mac in seen['nics']],
        **{name: ['left behind' if left else 'clean']
           for name, left in seen['traces'].items()},
    }


def main() -> int:
    argparse.ArgumentParser(
        prog='./run demo', description=__doc__).parse_args()
    print('Preparing a stock and a patched Nova...', flush=True)
    stock_nova = tree.build(suites.TREES / 'demo-stock', patched=False)
    patched_nova = tree.build(
        suites.TREES / 'demo-patched', patched=True, stable=True)
    stock = play('Stock Nova', stock_nova.root)
    patched = play('Patched Nova', patched_nova.root)

    print(f'\n{"":25}{"STOCK":28}PATCHED')
    left, right = column(stock), column(patched)
    for name in left:
        for label, before, after in itertools.zip_longest(
                [name], left[name], right[name], fillvalue=''):
            print(f'{label:25}{before:28}{after}'.rstrip())
    print()

    if stock['nics'] == stock['ports']:
        sys.exit('FAILED: stock Nova should have kept a zombie NIC.')
    if (any(patched['traces'].values()) or patched['status'] != 404 or
            patched['nics'] != patched['ports']):
        sys.exit('FAILED: patched Nova should have answered 404, removed the '
                 f'NIC and kept the boot port, but: {patched}')
    print('Stock Nova keeps a zombie NIC. Patched Nova removes it.\n'
          'Both keep a database row, which only a full install collects.')
    return 0


if __name__ == '__main__':
    sys.exit(main())
