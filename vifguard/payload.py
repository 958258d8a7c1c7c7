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

"""Find the files that vifguard adds to Nova."""

import pathlib

_PACKAGE = pathlib.Path(__file__).resolve().parent


def path(name: str) -> pathlib.Path:
    """Return our copy of the file that has this path in Nova's tree.

    The wheel carries nova/, releasenotes/ and series/ as data inside this
    package, where they cannot shadow Nova. A checkout has them at its root.
    Pages for Nova's doc/ are kept in series/.
    """
    if name.startswith('doc/'):
        name = f'series/{pathlib.PurePosixPath(name).name}'
    bundled = _PACKAGE / '_payload'
    return (bundled if bundled.is_dir() else _PACKAGE.parent) / name
