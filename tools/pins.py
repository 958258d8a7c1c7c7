# SPDX-License-Identifier: Apache-2.0

"""Convert between requirements/pins.csv and a lock file for each environment.

The table has a row for each package, and a column of versions for each
environment. To replace a whole lock, unpack them all into a new folder,
replace that one, and pack the folder.
"""

from __future__ import annotations

import argparse
import collections
import csv
import pathlib

TABLE = pathlib.Path(__file__).resolve().parents[1] / 'requirements/pins.csv'


def locks() -> dict[str, list[str]]:
    """Return the pins of each environment."""
    header, *rows = filter(
        None, csv.reader(TABLE.read_text('utf-8-sig').splitlines()))
    return {
        name: [f'{row[0]}=={row[column]}' for row in rows if row[column]]
        for column, name in enumerate(header) if column}


def unpack(folder: pathlib.Path) -> None:
    """Write ENVIRONMENT.txt, for pip, for each environment."""
    folder.mkdir(parents=True, exist_ok=True)
    for environment, pins in locks().items():
        file, text = folder / f'{environment}.txt', '\n'.join(pins) + '\n'
        # Another task's tox may be reading a file that is up to date.
        if not file.exists() or file.read_text() != text:
            file.write_text(text)


def pack(folder: pathlib.Path) -> None:
    """Replace the whole table with the lock files in a folder."""
    files = sorted(folder.glob('*.txt'))
    rows: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for file in files:
        for line in file.read_text('utf-8-sig').splitlines():
            package, _, version = line.partition('#')[0].partition('==')
            if package.strip():
                rows[package].update({'package': package, file.stem: version})
    if not rows:
        raise SystemExit(f'There is no lock file in {folder}.')
    with TABLE.open('w') as table:
        writer = csv.DictWriter(table, lineterminator='\n', fieldnames=[
            'package', *(file.stem for file in files)])
        writer.writeheader()
        writer.writerows(rows[package] for package in sorted(rows))


def main() -> None:
    actions = {'pack': pack, 'unpack': unpack}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('action', choices=actions)
    parser.add_argument('folder', type=pathlib.Path)
    args = parser.parse_args()
    actions[args.action](args.folder)


if __name__ == '__main__':
    main()
