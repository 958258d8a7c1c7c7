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
