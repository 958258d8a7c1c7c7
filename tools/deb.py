# SPDX-License-Identifier: Apache-2.0

"""Build a .deb that installs beside a distribution's python3-nova."""

import argparse
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import zipfile

import vifguard

CHECKOUT = pathlib.Path(__file__).resolve().parents[1]
#: Each file of deploy/ that the package has, and its folder there.
FILES = {
    'apt/80vifguard': 'etc/apt/apt.conf.d',
    'apt/vifguard-reapply': 'usr/sbin',
    'deb/conffiles': 'DEBIAN',
    'deb/prerm': 'DEBIAN',
    'deb/vifguard': 'usr/bin',
    'prometheus/alerts.yml': 'usr/share/vifguard',
    'systemd/vifguard-metrics.service': 'usr/lib/systemd/system',
    'systemd/vifguard-metrics.timer': 'usr/lib/systemd/system',
}


def _stage(root: pathlib.Path, wheel: pathlib.Path, control: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        # Without the RECORD, pip leaves these files to dpkg.
        archive.extractall(root / 'usr/lib/python3/dist-packages', [
            name for name in archive.namelist()
            if not name.endswith('/RECORD')])
    for name, folder in FILES.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        copy = pathlib.Path(
            shutil.copy(CHECKOUT / 'deploy' / name, root / folder))
        copy.chmod(0o755 if copy.read_bytes().startswith(b'#!') else 0o644)
    (root / 'DEBIAN/control').write_text(control, encoding='utf-8')


def main() -> None:
    parser = argparse.ArgumentParser(prog='./run deb', description=__doc__)
    parser.add_argument(
        '--revision', type=int, default=1,
        help='raise this for another build of one version (default: 1)')
    parser.add_argument(
        '--maintainer', metavar='"NAME <ADDRESS>"',
        default='Unknown maintainer <unknown@example.invalid>')
    parser.add_argument(
        '--output', metavar='DIR', type=pathlib.Path,
        default=CHECKOUT / 'dist', help='default: dist/')
    args = parser.parse_args()
    if args.revision < 1 or not args.maintainer.isprintable():
        parser.error('give a --revision from 1, and --maintainer on one line')
    if not shutil.which('dpkg-deb'):
        sys.exit('This needs dpkg-deb. Run it on Debian or Ubuntu.')

    os.umask(0o022)
    version = f'{vifguard.__version__}-{args.revision}'
    control = (CHECKOUT / 'deploy/deb/control').read_text().format(
        version=version, maintainer=args.maintainer)
    try:
        with tempfile.TemporaryDirectory() as name:
            work = pathlib.Path(name)
            subprocess.check_call([
                sys.executable, '-m', 'pip', 'wheel', '--quiet', '--no-deps',
                '--wheel-dir', work, CHECKOUT])
            _stage(work / 'root', next(work.glob('*.whl')), control)
            args.output.mkdir(parents=True, exist_ok=True)
            # xz, since Debian 11 cannot read Ubuntu's default.
            subprocess.check_call([
                'dpkg-deb', '--root-owner-group', '-Zxz', '--build',
                work / 'root', args.output])
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f'Cannot build the package: {error}')


if __name__ == '__main__':
    main()
