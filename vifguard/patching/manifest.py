# SPDX-License-Identifier: Apache-2.0

"""The record, kept inside a patched Nova, of what apply did to it."""

import base64
import dataclasses
import hashlib
import json
import pathlib
import typing as ty
import zlib

from vifguard import errors
from vifguard.patching import tree

PATH = 'nova/.vifguard-manifest.json'
FORMAT = 1
#: The parts of the fix that can be installed.
STABLE, FULL = 'stable', 'full'


def digest(content: ty.Optional[bytes]) -> ty.Optional[str]:
    return None if content is None else hashlib.sha256(content).hexdigest()


def inside(path: str) -> str:
    """Refuse a stored path that leads out of the tree."""
    pure = pathlib.PurePosixPath(path)
    if pure.is_absolute() or '..' in pure.parts or not pure.parts:
        raise ValueError(f'{path!r} is not a path in the tree')
    return path


@dataclasses.dataclass(frozen=True)
class Entry:
    #: The digest of what apply wrote.
    patched: ty.Optional[str]
    #: What was there before, or None for a file that apply added.
    original: ty.Optional[bytes] = None
    mtime_ns: ty.Optional[int] = None


@dataclasses.dataclass(frozen=True)
class Manifest:
    vifguard: str
    nova: str
    files: ty.Dict[str, Entry]
    #: The folders that apply made.
    folders: ty.List[str]
    part: str = FULL
    #: The release whose hooks were used. vifguard 1 did not store it.
    release: ty.Optional[int] = None
    #: Plan.recipe() at the time. vifguard 1 did not store it.
    recipe: ty.Optional[str] = None

    def encode(self) -> bytes:
        files = {
            path: {
                'patched': entry.patched,
                'original': _pack(entry.original),
                'mtime_ns': entry.mtime_ns,
            } for path, entry in self.files.items()}
        return json.dumps(
            {'format': FORMAT, 'vifguard': self.vifguard, 'nova': self.nova,
             'part': self.part, 'release': self.release,
             'recipe': self.recipe,
             'files': files, 'folders': self.folders},
            indent=1).encode() + b'\n'


def _pack(content: ty.Optional[bytes]) -> ty.Optional[str]:
    if content is None:
        return None
    return base64.b64encode(zlib.compress(content)).decode()


def _unpack(text: ty.Optional[str]) -> ty.Optional[bytes]:
    if text is None:
        return None
    return zlib.decompress(base64.b64decode(text, validate=True))


def check_format(data: ty.Any, file: pathlib.Path) -> None:
    if data['format'] != FORMAT:
        raise errors.Error(
            f'{file} has format {data["format"]}, and this vifguard reads '
            f'format {FORMAT}. Use the newer vifguard that wrote it.')


def load(nova: tree.Tree) -> ty.Optional[Manifest]:
    return read(nova.root)


def read(root: pathlib.Path) -> ty.Optional[Manifest]:
    content = tree.read(root / PATH)
    if content is None:
        return None
    try:
        data = json.loads(content)
        check_format(data, root / PATH)
        part, release = data.get('part', FULL), data.get('release')
        if part not in (STABLE, FULL):
            raise ValueError(f'{part!r} is not a part of the fix')
        return Manifest(
            data['vifguard'], data['nova'],
            {inside(path): Entry(
                entry['patched'], _unpack(entry['original']),
                entry['mtime_ns'] and int(entry['mtime_ns']))
             for path, entry in data['files'].items()},
            [inside(path) for path in data['folders']],
            part, release and int(release), data.get('recipe'))
    except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as e:
        raise errors.Error(
            f'{root / PATH} is damaged ({type(e).__name__}: {e}). '
            f'Uninstall Nova, delete what remains of {root / "nova"}, '
            f'and install Nova again.')


def release(root: pathlib.Path) -> ty.Optional[int]:
    """Return the release that apply used, unless Nova has changed since."""
    record = read(root)
    if record and all(
        digest(tree.read(root / path)) == entry.patched
        for path, entry in record.files.items()
    ):
        return record.release
    return None
