# SPDX-License-Identifier: Apache-2.0

"""Turn the command line into an audit of one host or of a fleet."""

from __future__ import annotations

import argparse
from collections.abc import Callable
import logging
import pathlib
import ssl
from urllib import parse

from vifguard.audit import auditor
from vifguard.audit import bindings
from vifguard.audit import fleet
from vifguard.audit import hypervisor
from vifguard.audit import identity
from vifguard.audit import isolation
from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import nova_api
from vifguard.audit import ovsdb
from vifguard.audit import settings
from vifguard.audit import switch
from vifguard import errors
from vifguard.monitoring import folder

# Silenced: they repeat the errors that we report, without masking passwords.
_LIBRARY_LOGGERS = (
    'keystoneauth', 'keystoneauth1', 'neutronclient', 'openstack',
    'oslo_config', 'urllib3')
_LOCAL_OVSDB = ('unix:', 'tcp:127.0.0.1', 'ssl:127.0.0.1')


def _load(args: argparse.Namespace) -> settings.Settings:
    for name in _LIBRARY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return settings.load(args.config_args, args.os_cloud, args.timeout)


def _tls(args: argparse.Namespace) -> ssl.SSLContext | None:
    if not args.ovsdb_key:
        return None
    return ovsdb.tls_context(args.ovsdb_key, args.ovsdb_cert, args.ovsdb_ca)


def _state_folder(args: argparse.Namespace) -> pathlib.Path | None:
    try:
        return folder.find(args)
    except errors.Error:
        return None  # As with --os-cloud and no nova.conf.


def one_host(
    args: argparse.Namespace, progress: Callable[[str], None],
) -> dict[str, model.Report]:
    conf = _load(args)
    api = neutron.Neutron(conf.neutron_client, progress)
    # nova.conf names this machine, but --connect may lead to another.
    peer = parse.urlsplit(args.connect or '').hostname
    me = identity.Identity(peer or conf.host, listed=False, api=api)
    libvirt = hypervisor.Hypervisor(
        args.connect or conf.libvirt_uri, args.timeout)
    host_switch = None
    if args.ovsdb != 'none':
        addresses = [args.ovsdb] if args.ovsdb else conf.ovsdb_addresses
        host_switch = switch.Switch(addresses, args.timeout, _tls(args))
    remote_ovsdb = bool(
        host_switch and args.ovsdb and not args.ovsdb.startswith(_LOCAL_OVSDB))

    audit = auditor.Auditor(
        me=me,
        bindings=bindings.Bindings(
            me, api, nova_api.Nova(conf.nova_client), libvirt),
        libvirt=libvirt,
        ovsdb=host_switch,
        ovsdb_required=bool(args.ovsdb),
        api=api,
        settle=args.settle,
        progress=progress,
        remote=bool(peer) or remote_ovsdb)
    # Even a URI with no host in it can be a tunnel to another machine.
    if args.connect in (None, conf.libvirt_uri) and not remote_ovsdb:
        audit.state_folder = _state_folder(args)
        audit.isolation = isolation.Isolation(
            isolation.os_vif_beside_nova(), conf.isolate_vif)
    return {me.name: audit.run(args.server, args.delete)}


def many_hosts(
    args: argparse.Namespace, progress: Callable[[str], None],
) -> dict[str, model.Report]:
    conf = _load(args)
    tls = _tls(args)
    api = neutron.Neutron(conf.neutron_client, _no_progress)
    nova = nova_api.Nova(conf.nova_client)

    def make_auditor(host: str) -> auditor.Auditor:
        me = identity.Identity(host, listed=True, api=api)
        libvirt = hypervisor.Hypervisor(
            fleet.address(args.connect, host), args.timeout)
        host_switch = None
        if args.ovsdb != 'none':
            host_switch = switch.Switch(
                [fleet.address(args.ovsdb, host)], args.timeout, tls)
        return auditor.Auditor(
            me=me,
            bindings=bindings.Bindings(me, api, nova, libvirt),
            libvirt=libvirt,
            ovsdb=host_switch,
            ovsdb_required=True,
            api=api,
            settle=args.settle,
            progress=_no_progress)

    progress("Listing Nova's hosts")
    # If Neutron is out of reach, say so once and not for every host.
    api.ports_of([])
    hosts = fleet.select_hosts(conf.nova_client, args.host, args.skip_host)
    return fleet.audit(hosts, make_auditor, args.parallel, progress)


def _no_progress(message: str) -> None:
    """Ignore one host's progress, since a fleet audit counts whole hosts."""
