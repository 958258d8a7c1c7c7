# SPDX-License-Identifier: Apache-2.0

"""Tell tempest where the tests are, and which options they have."""

from __future__ import annotations

import pathlib

from oslo_config import cfg
from tempest.test_discover import plugins

_GROUP = 'vifguard'
_OPTIONS: list[cfg.Opt] = [
    cfg.IntOpt(
        'sweep_interval', default=0, min=0,
        help="The compute hosts' [compute] orphaned_interface_interval, in "
             "seconds, if they have a full install. 0 says that they do not "
             "remove the NIC of a port whose event was lost, as with the "
             "default install, and skips the test for it."),
]


class Plugin(plugins.TempestPlugin):
    def load_tests(self) -> tuple[str, str]:
        package = pathlib.Path(__file__).resolve().parent
        return str(package / 'tests'), str(package.parent)

    def register_opts(self, conf: cfg.ConfigOpts) -> None:
        conf.register_opts(_OPTIONS, group=_GROUP)

    def get_opt_lists(self) -> list[tuple[str, list[cfg.Opt]]]:
        return [(_GROUP, _OPTIONS)]
