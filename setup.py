# SPDX-License-Identifier: Apache-2.0

"""Carry the change to Nova as data, where it cannot shadow Nova."""

import pathlib
import shutil

import setuptools
from setuptools.command import build_py

PAYLOAD = ('nova', 'releasenotes', 'series')


class BuildWithPayload(build_py.build_py):
    def run(self) -> None:
        if self.editable_mode:  # vifguard.payload then reads the checkout.
            return
        # An earlier build may hold files that have since been deleted.
        package = pathlib.Path(self.build_lib, 'vifguard')
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        for name in PAYLOAD:
            if pathlib.Path(name).is_dir():
                shutil.copytree(
                    name, package / '_payload' / name,
                    ignore=shutil.ignore_patterns('__pycache__'))


setuptools.setup(cmdclass={'build_py': BuildWithPayload})
