# SPDX-License-Identifier: Apache-2.0

"""Build the guest: Debian's kernel, with BusyBox and Dropbear in memory."""

import gzip
import pathlib
import re
import shutil
import tempfile

from lab import paths
from lab import util

FOLDER = paths.DATA / 'guest'
SCRIPTS = paths.SOURCE / 'install/guest_scripts'
_PROGRAMS = ('/bin/busybox', '/usr/sbin/dropbear')
_MODULES = ('virtio_pci', 'virtio_net', 'ata_piix', 'sr_mod', 'isofs')


def _copy(source: object, target: pathlib.Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(str(source), target)


def _load_order(files: dict[str, pathlib.Path]) -> list[str]:
    """List the modules that the guest needs, each after its dependencies."""
    order: list[str] = []

    def add(name: str) -> None:
        if name not in order:
            needs = re.findall(rb'depends=([\w,-]*)', files[name].read_bytes())
            for other in filter(None, needs[0].decode().split(',')):
                add(other)
            order.append(name)

    for name in _MODULES:
        add(name)
    return order


def _fill(root: pathlib.Path, kernel: pathlib.Path) -> None:
    libraries = re.findall(r'(/\S+) \(0x', util.run('ldd', _PROGRAMS[1]))
    for file in (*_PROGRAMS, *libraries):
        _copy(file, root / file.lstrip('/'))
    modules = {file.stem: file for file in (kernel / 'usr').rglob('*.ko')}
    for number, name in enumerate(_load_order(modules)):
        _copy(modules[name], root / f'modules/{number:02}-{name}.ko')
    for script in SCRIPTS.iterdir():
        _copy(script, root / script.name)
        (root / script.name).chmod(0o755)
    (root / 'etc').mkdir()
    util.run('dropbearkey', '-t', 'ed25519', '-f', root / 'etc/host-key')


def build() -> None:
    kernel = paths.DEBIAN / 'kernel'
    _copy(next(kernel.glob('boot/vmlinuz-*')), FOLDER / 'kernel')
    (FOLDER / 'disk').write_bytes(bytes(2 ** 20))
    with tempfile.TemporaryDirectory() as scratch:
        root, archive = pathlib.Path(scratch, 'root'), FOLDER / 'ramdisk'
        _fill(root, kernel)
        names = sorted(str(file.relative_to(root)) for file in root.rglob('*'))
        util.run(
            'cpio', '--create', '--format=newc', '-O', archive, cwd=root,
            input='\n'.join(names))
        archive.write_bytes(gzip.compress(archive.read_bytes(), 1))
