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

"""Build a stock and a patched Nova, and run the demo on them."""

import subprocess
import sys

from tools import suites
from tools import tree


def main() -> int:
    print('Preparing a stock and a patched Nova...', flush=True)
    stock = tree.build(suites.TREES / 'demo-stock', patched=False)
    patched = tree.build(suites.TREES / 'demo-patched', patched=True)
    return subprocess.call(
        [sys.executable, '-m', 'demo', stock.root, patched.root,
         *sys.argv[1:]], cwd=suites.CHECKOUT)


if __name__ == '__main__':
    sys.exit(main())
