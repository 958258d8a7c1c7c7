# SPDX-License-Identifier: Apache-2.0

"""Where the lab keeps things. None of it is in the checkout."""

import os
import pathlib
import re

from vifguard import errors


def _folder(variable: str, default: pathlib.Path) -> pathlib.Path:
    return pathlib.Path(os.environ.get(variable) or default).resolve()


SOURCE = pathlib.Path(__file__).resolve().parent
CHECKOUT = SOURCE.parent
TEMPLATES = SOURCE / 'runtime/templates'

# Downloads, named by their content and shared by every lab.
CACHE = _folder(
    'VIFGUARD_LAB_CACHE',
    _folder('XDG_CACHE_HOME', pathlib.Path.home() / '.cache') / 'vifguard-lab')

# One lab.
STATE = _folder('VIFGUARD_LAB', CACHE / 'default')
DATA = STATE / 'data'
ETC = STATE / 'etc'
LOG = STATE / 'log'
# Nova's state_path. Each host mounts a folder of its own here.
NOVA = DATA / 'nova'
CODE = STATE / 'code'
VENV = CODE / 'venv'
# The same as VENV, unless the lab has an older Nova.
NOVA_VENV = CODE / 'nova-venv'
DEBIAN = CODE / 'debian'
SITE = CODE / 'site'

# Exists only inside the lab's namespaces. Sockets go here, so that the length
# of their paths does not depend on where the lab is kept.
RUN = pathlib.Path('/run/lab')

SITE_PACKAGES = 'lib/python3.11/site-packages'


def check() -> None:
    """Refuse folders that the lab's mounts or configuration would break."""
    for variable, folder in (
        ('VIFGUARD_LAB_CACHE', CACHE), ('VIFGUARD_LAB', STATE),
    ):
        if not re.fullmatch(r'[\w./+@-]+', str(folder), re.ASCII):
            raise errors.Error(
                f'the lab cannot use {folder}: set {variable} to a path made '
                f'of letters, digits and "./+@-_"')
        if re.match(r'/((etc|run|usr|var)(/|$)|$)', str(folder)):
            raise errors.Error(
                f'the lab mounts over /etc, /run, /usr and /var, so it cannot '
                f'use {folder}: set {variable} to another folder')
