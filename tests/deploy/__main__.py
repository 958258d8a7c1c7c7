# SPDX-License-Identifier: Apache-2.0

"""Test deploy/ and devstack/ with the real tools, where those can run."""

import argparse
import os
import shutil
import sys

from tools import suites


def main():
    parser = argparse.ArgumentParser(prog='./run deploy', description=__doc__)
    parser.add_argument(
        'regex', nargs='?', default='', help='run only the matching tests')
    args = parser.parse_args()
    if os.geteuid() != 0 or not shutil.which('mmdebstrap'):
        sys.exit(
            'These tests make a Debian root in .tox/. Install mmdebstrap, and '
            'run them as root.')

    results = suites.run(
        suites.CHECKOUT, suites.ours('tests/deploy'), args.regex)
    print(results)
    if not results:
        sys.exit('No test ran.')
    return 0 if results.ok else 1


if __name__ == '__main__':
    sys.exit(main())
