# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

FIXTURES = 'nova/tests/fixtures/'
TESTS = 'nova/tests/functional/interfaces/'

COMMIT = series.Commit(files=(
    FIXTURES + 'gates.py',
    FIXTURES + 'interface_rules.py',
    FIXTURES + 'interface_traces.py',
    FIXTURES + 'libvirt_nics.py',
    FIXTURES + 'neutron_ports.py',
    FIXTURES + 'ovsdb.py',
    TESTS + '__init__.py',
    TESTS + 'base.py',
    TESTS + 'test_attach_cases.py',
    TESTS + 'test_undisturbed.py',
), edits=(
    series.Only(last=28, edits=(
        e.Insert(TESTS + 'base.py', 'InterfaceTestBase.setUp', """
            # The base class takes no notice of CAST_AS_CALL.
            self.useFixture(fixtures.MockPatch(
                'nova.tests.fixtures.CastAsCallFixture',
                return_value=fixtures.Fixture()))
            """, before=e.START),
    )),
))
