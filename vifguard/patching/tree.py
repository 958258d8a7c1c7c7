# SPDX-License-Identifier: Apache-2.0

"""Find a Nova on disk and its release, without importing it."""

import dataclasses
import email.parser
import importlib.util
import os
import pathlib
import re
import typing as ty

from vifguard import errors

OLDEST, NEWEST = 25, 34
OLDEST_PYTHON = (3, 8)
#: Nova's largest file has under 2 MiB.
MAX_FILE_SIZE = 32 * 1024 * 1024

#: Where to look for the folder nova/, under the path that the user gave.
_LAYOUTS = ('lib*/python*/site-packages', 'lib*/python*/dist-packages')
#: From Nova 24 on.
_NAMES = (
    'xena', 'yoga', 'zed', 'antelope', 'bobcat', 'caracal', 'dalmatian',
    'epoxy', 'flamingo', 'gazpacho', 'hibiscus')


@dataclasses.dataclass(frozen=True)
class Tree:
    #: The folder that holds nova/.
    root: pathlib.Path
    release: int
    #: The full version if the tree states one, else the release.
    version: str

    def __str__(self) -> str:
        return f'Nova {self.version} in {self.root}'

    def read(self, path: str) -> ty.Optional[bytes]:
        return read(self.root / path)

    def carries(self, path: str) -> bool:
        """Tell whether the tree has the part of Nova that a path is in."""
        if path.startswith('nova/tests/'):
            return (self.root / 'nova/tests/__init__.py').is_file()
        if path.startswith('nova/'):
            return True
        # In site-packages, a folder doc/ is some other package's accident.
        top = path.partition('/')[0]
        return _is_source(self.root) and (self.root / top).exists()

    def supported_release(self) -> int:
        """Return the release whose hooks this tree takes."""
        if self.release > NEWEST and (self.root / '.git').exists():
            # Upstream's master. Each edit decides if it fits.
            return NEWEST
        if not OLDEST <= self.release <= NEWEST:
            remedy = 'Nova' if self.release < OLDEST else 'vifguard'
            raise errors.Error(
                f'{self} is not supported: this vifguard knows Nova {OLDEST} '
                f'to {NEWEST}. Upgrade {remedy}, or give --release NN if this '
                f'is a fork whose version comes from a stale tag.')
        return self.release

    def check_python(self) -> None:
        """Refuse a Nova that could not start with our modules in it."""
        python = _python_of(self.root)
        if python and python < OLDEST_PYTHON:
            raise errors.Error(
                f'{self} runs on Python {python[0]}.{python[1]}, and could '
                f'not start with the fix, which needs Python '
                f'{OLDEST_PYTHON[0]}.{OLDEST_PYTHON[1]} or later. Move Nova '
                f'to a newer Python first.')


def read(file: pathlib.Path) -> ty.Optional[bytes]:
    """Return a file's content, or None if it is absent."""
    try:
        with file.open('rb') as stream:
            content = stream.read(MAX_FILE_SIZE + 1)
    except FileNotFoundError:
        return None
    if len(content) > MAX_FILE_SIZE:
        raise errors.Error(
            f'{file} is larger than {MAX_FILE_SIZE >> 20} MiB, so it is not '
            f'a file of Nova. Reinstall Nova.')
    return content


def find(path: ty.Optional[str] = None) -> Tree:
    """Find the Nova at a path, or else the one beside vifguard."""
    return identify(locate(path))


def locate(path: ty.Optional[str]) -> pathlib.Path:
    return _root_beside_us() if path is None else _root_under(path)


def identify(root: pathlib.Path, release: ty.Optional[int] = None) -> Tree:
    """Work out a Nova's version, and its release unless that is given."""
    version = _stated_version(root)
    if version:
        return Tree(root, release or int(version.partition('.')[0]), version)
    release = (
        release or _release_by_notes(root) or release_by_service_version(root))
    if not release:
        raise errors.Error(
            f'Cannot tell the release of the Nova in {root}. This vifguard '
            f'knows Nova {OLDEST} to {NEWEST}; give --release NN, or give '
            f"--nova the folder that also holds Nova's dist-info or egg-info.")
    return Tree(root, release, str(release))


def _has_nova(root: pathlib.Path) -> bool:
    return all(
        (root / 'nova' / name).is_file()
        for name in ('__init__.py', 'compute/manager.py'))


def _is_source(root: pathlib.Path) -> bool:
    return (root / 'setup.cfg').is_file() or (root / 'tox.ini').is_file()


def _root_beside_us() -> pathlib.Path:
    spec = importlib.util.find_spec('nova')
    if spec and spec.origin:
        root = pathlib.Path(spec.origin).parent.parent.resolve()
        if _has_nova(root):
            return root
    raise errors.Error(
        "No Nova is installed beside vifguard. Install vifguard into Nova's "
        "environment, or give --nova PATH.")


def _root_under(path: str) -> pathlib.Path:
    given = pathlib.Path(os.path.realpath(os.path.expanduser(path)))
    try:
        given.stat()
    except OSError as error:
        raise errors.Error(
            f'There is no Nova in {path}: {error.strerror}. Check --nova.')
    if _has_nova(given):
        return given
    if given.name == 'nova' and _has_nova(given.parent):
        return given.parent
    roots = sorted({
        root.resolve() for layout in _LAYOUTS for root in given.glob(layout)
        if _has_nova(root)})
    if not roots:
        raise errors.Error(
            f'There is no Nova in {given}. Give --nova a virtualenv, a '
            f'site-packages folder or a checkout of Nova.')
    if len(roots) > 1:
        raise errors.Error(
            f'There are several Novas in {given}. Give --nova one of: '
            f'{", ".join(map(str, roots))}')
    return roots[0]


def _python_of(root: pathlib.Path) -> ty.Optional[ty.Tuple[int, int]]:
    """Tell which Python a folder of packages is for. A checkout has none."""
    if not root.name.endswith('-packages'):
        return None
    name = root.parent.name
    if name == 'python3':  # Debian's folder serves the system's Python.
        name = os.path.realpath(root / '../../../bin/python3')
    version = re.search(r'python(\d)\.(\d+)$', name)
    return (int(version[1]), int(version[2])) if version else None


def _stated_version(root: pathlib.Path) -> ty.Optional[str]:
    if _is_source(root):
        # A checkout's egg-info may be left over from another branch.
        files = [] if (root / '.git').exists() else [root / 'PKG-INFO']
    else:
        files = [
            *root.glob('nova-*.dist-info/METADATA'),
            *root.glob('nova-*.egg-info/PKG-INFO'),
            *root.glob('nova.egg-info/PKG-INFO')]
    versions = {
        email.parser.BytesHeaderParser().parsebytes(
            read(file) or b'').get('Version', '')
        for file in files}
    # pbr numbers a build from a clone without tags 0.0.1.
    stated = [v for v in versions if re.match(r'[1-9]\d?\.', v)]
    return stated[0] if len(stated) == 1 else None


def _release_by_notes(root: pathlib.Path) -> ty.Optional[int]:
    """A branch has a page of release notes for each earlier release."""
    if not _is_source(root):
        return None
    earlier = []
    for page in root.glob('releasenotes/source/*.rst'):
        dated = re.fullmatch(r'(20\d\d)\.([12])', page.stem)
        if dated:  # 2023.1 is Nova 27, and there are two a year.
            earlier.append(26 + 2 * (int(dated[1]) - 2023) + int(dated[2]))
        elif page.stem in _NAMES:
            earlier.append(24 + _NAMES.index(page.stem))
    return max(earlier) + 1 if earlier else None


def release_by_service_version(root: pathlib.Path) -> ty.Optional[int]:
    """Nova lists the releases that its services can talk to, by name."""
    text = read(root / 'nova/objects/service.py') or b''
    aliases = re.findall(rb'''^ +['"]([A-Z]\w+)['"]: (\d+),''', text, re.M)
    current = re.search(rb'^SERVICE_VERSION = (\d+)', text, re.M)
    name = aliases[-1][0].decode().lower() if aliases else None
    if not current or name not in _NAMES:
        return None
    release = 24 + _NAMES.index(name)
    # Before 27 a release did not list itself.
    unlisted = release < 27 and int(current[1]) > int(aliases[-1][1])
    return release + 1 if unlisted else release
