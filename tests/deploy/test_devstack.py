# SPDX-License-Identifier: Apache-2.0

"""The DevStack plugin, with stand-ins for the functions of DevStack."""

import os
import subprocess

from tests.deploy import builds
from tests.patching import base
from vifguard.patching import manifest

STACK = '''
set -eu
for name in define_plugin echo_summary is_service_enabled pip_install; do
    eval "$name() { :; }"
done
get_python_exec_prefix() { echo "$DEST"; }
iniset() { echo "$3=$4"; }
trueorfalse() { echo "${!2:-$1}"; }
NOVA_DIR=$DEST/nova NOVA_CONF= TEMPEST_CONFIG=

source devstack/settings
for phase in install post-config test-config; do
    source devstack/plugin.sh stack $phase
done
'''
FIX_ALONE = ['apply --stable', 'sweep_interval=0']
FULL = ['apply --full', 'orphaned_interface_interval=60', 'sweep_interval=60']


class PluginTest(base.TestCase):
    def stack(self, has=None, **variables):
        dest = self.folder()
        base.write(dest, {'vifguard': '#!/bin/sh\necho $1 $2\n'})
        (dest / 'vifguard').chmod(0o755)
        if has:
            stored = manifest.Manifest('3.0.1', '34', {}, [], has).encode()
            base.write(dest / 'nova', {manifest.PATH: stored.decode()})
        return subprocess.check_output(
            ['bash', '-c', STACK], cwd=builds.CHECKOUT, encoding='utf-8',
            env={'PATH': os.defpath, 'DEST': dest, **variables}).splitlines()

    def test_with_no_choice(self):
        self.assertEqual(FIX_ALONE, self.stack())
        self.assertEqual(FIX_ALONE, self.stack(has='stable'))
        self.assertEqual(FULL, self.stack(has='full'))

    def test_with_a_choice(self):
        self.assertEqual(FULL, self.stack(VIFGUARD_STABLE='False'))
        self.assertEqual(FIX_ALONE, self.stack('full', VIFGUARD_STABLE='True'))
