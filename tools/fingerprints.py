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

"""Regenerate the accepted fingerprints from stock Nova trees.

    python -m tools.fingerprints TREE...

Forms that none of the trees has are dropped, unless --add is given. Read a
new form before accepting it: the fix must be right for it.
"""

import argparse
import json
import sys
import typing as ty

from vifguard import errors
from vifguard.patching import fingerprints
from vifguard.patching import installer
from vifguard.patching import source
from vifguard.patching import tree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--add', action='store_true')
    parser.add_argument('trees', metavar='TREE', nargs='+')
    args = parser.parse_args()

    # For each method and fingerprint, the releases that have it.
    methods: ty.Dict[str, ty.Dict[str, str]] = {}
    if args.add:
        methods = json.loads(fingerprints.DATA.read_bytes())['methods']
    for nova in map(tree.find, args.trees):
        stock = installer.Installation(nova).stock
        files = {
            path: source.Source(path, stock(path) or b'')
            for path in dict(fingerprints.FULL)}
        for path, where in fingerprints.FULL:
            forms = methods.setdefault(f'{path}:{where}', {})
            form = fingerprints.of(files[path], where)
            releases = {*forms.get(form, '').split(), str(nova.release)}
            forms[form] = ' '.join(sorted(releases))
    fingerprints.DATA.write_text(json.dumps(
        {'format': fingerprints.FORMAT, 'methods': methods},
        indent=2, sort_keys=True) + '\n')


if __name__ == '__main__':
    try:
        main()
    except errors.Error as error:
        sys.exit(str(error))
