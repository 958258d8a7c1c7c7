# SPDX-License-Identifier: Apache-2.0

"""Each host's folder of instances. A disk is an empty file in it."""

import os
import pathlib

from nova.virt.libvirt import utils as libvirt_utils

_DRIVER = 'nova.virt.libvirt.LibvirtDriver.'


def folder(host):
    # Relative, as it shows in guests' definitions, which are compared.
    return pathlib.Path('instances', host)


def _create(instance):
    path = pathlib.Path(libvirt_utils.get_instance_path(instance))
    path.mkdir(exist_ok=True)
    (path / 'disk').touch()
    return False, False


def install(test, hosts):
    for host in hosts:
        folder(host).mkdir(parents=True)
    for method in '_create_image', '_create_images_and_backing':
        test.stub_out(_DRIVER + method, lambda driver, context, instance,
                      *args, **kwargs: _create(instance))
    test.stub_out(_DRIVER + '_is_path_shared_with',
                  lambda *args: folder(hosts[1]).is_symlink())


def share(hosts):
    """Give the second host the first one's folder, as NFS would."""
    first, second = map(folder, hosts)
    if second.is_symlink():
        return
    for path in list(second.iterdir()):
        if not (first / path.name).exists():
            path.rename(first / path.name)
    second.rename(second.with_suffix('.unmounted'))
    second.symlink_to(first.name)


def on(host):
    """Return the names of the host's instance folders that hold a disk."""
    return sorted(name for name in os.listdir(folder(host))
                  if (folder(host) / name / 'disk').exists())
