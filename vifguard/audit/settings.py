# SPDX-License-Identifier: Apache-2.0

"""Take the host's name, addresses and credentials from nova.conf."""

from __future__ import annotations

from collections.abc import Sequence
import typing as ty

from keystoneauth1 import adapter as ks_adapter
from keystoneauth1 import loading as ks_loading
from keystoneauth1 import session as ks_session
from neutronclient.v2_0 import client as neutron_client
from oslo_config import cfg

from vifguard.audit import text
from vifguard import config_files
from vifguard import errors
from vifguard import novaconf

# os-vif's default, then that of Open vSwitch's own tools.
_OVSDB_ADDRESSES = ('tcp:127.0.0.1:6640', 'unix:/run/openvswitch/db.sock')
_LIBVIRT_URIS = {'lxc': 'lxc:///', 'parallels': 'parallels:///system'}
# What Nova passes from its keystoneauth adapter to its Neutron client.
_ENDPOINT_KEYS = (
    'service_type', 'service_name', 'interface', 'region_name',
    'endpoint_override')


class Settings(ty.NamedTuple):
    host: str
    libvirt_uri: str
    ovsdb_addresses: Sequence[str]
    isolate_vif: bool
    neutron_client: neutron_client.Client
    nova_client: ks_adapter.Adapter


def load(
    config_args: Sequence[str], cloud: str | None, timeout: float,
) -> Settings:
    """Read the configuration as nova-compute would with these arguments.

    :param config_args: oslo.config's --config-file and --config-dir options
    :param cloud: an entry of clouds.yaml to use in place of [neutron]
    """
    try:
        conf = novaconf.read(
            config_args, optional=bool(cloud and not config_args))
        _register_options(conf)
        for_neutron, for_nova = (
            _clients_from_cloud(cloud, timeout) if cloud
            else _clients_from_conf(conf, config_args, timeout))
        ovsdb = conf.os_vif_ovs.ovsdb_connection
        return Settings(
            host=conf.host,
            libvirt_uri=conf.libvirt.connection_uri or _LIBVIRT_URIS.get(
                conf.libvirt.virt_type, 'qemu:///system'),
            ovsdb_addresses=(
                [each.strip() for each in ovsdb.split(',')] if ovsdb
                else _OVSDB_ADDRESSES),
            isolate_vif=_isolates_vifs(conf),
            neutron_client=for_neutron,
            nova_client=for_nova)
    except (errors.Error, ImportError):
        raise
    except cfg.NoSuchOptError:
        # Its message would give away what follows a $ in a password.
        raise errors.Error(
            'A value in the configuration has a $ that names no option '
            'known to the audit. Write $$ for a dollar sign.') from None
    except Exception as exc:
        raise errors.Error(
            f'Cannot use the configuration: {text.cause(exc)}') from None


def _register_options(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(
        [cfg.StrOpt('connection_uri'), cfg.StrOpt('virt_type')], 'libvirt')
    conf.register_opts(
        [cfg.StrOpt('ovsdb_connection'), cfg.BoolOpt('isolate_vif')],
        'os_vif_ovs')
    ks_loading.register_session_conf_options(conf, 'neutron')
    ks_loading.register_adapter_conf_options(
        conf, 'neutron', include_deprecated=False)
    conf.set_default('service_type', 'network', 'neutron')
    conf.set_default('valid_interfaces', ['internal', 'public'], 'neutron')


def _isolates_vifs(conf: cfg.ConfigOpts) -> bool:
    try:
        return bool(conf.os_vif_ovs.isolate_vif)
    except cfg.ConfigFileValueError:
        return False  # It only changes a note, so do not stop the audit.


def _nova_client(
    session: ks_session.Session, interface: str | list[str] | None,
    region: str | None, endpoint: str | None = None,
) -> ks_adapter.Adapter:
    return ks_adapter.Adapter(
        session, service_type='compute', interface=interface,
        region_name=region, endpoint_override=endpoint)


def _clients_from_conf(
    conf: cfg.ConfigOpts, config_args: Sequence[str], timeout: float,
) -> tuple[neutron_client.Client, ks_adapter.Adapter]:
    # Only now, since this follows auth_section to another group.
    ks_loading.register_auth_conf_options(conf, 'neutron')
    auth = ks_loading.load_auth_from_conf_options(conf, 'neutron')
    if auth is None:
        read = ', '.join(config_files.find(config_args))
        if read:
            cause = f'No [neutron] auth_type in {text.cause(read)}.'
        else:
            cause = 'Found no nova.conf.'
        raise errors.Error(
            f"{cause} Name nova-compute's files with --config-file, or use "
            f"--os-cloud.")
    session = ks_loading.load_session_from_conf_options(
        conf, 'neutron', auth=auth, timeout=timeout)
    adapter = ks_loading.load_adapter_from_conf_options(
        conf, 'neutron', session=session)
    return (
        neutron_client.Client(
            session=session,
            **{key: getattr(adapter, key) for key in _ENDPOINT_KEYS}),
        _nova_client(session, adapter.interface, adapter.region_name))


def _clients_from_cloud(
    cloud: str, timeout: float,
) -> tuple[neutron_client.Client, ks_adapter.Adapter]:
    from openstack import config
    from openstack import exceptions as sdk_exc
    import yaml

    try:
        region = config.OpenStackConfig().get_one(cloud, api_timeout=timeout)
    except sdk_exc.ConfigException as exc:
        # Newer releases of the SDK pass over a file that they cannot parse.
        raise errors.Error(
            f'{text.cause(exc)} Check the name, and that clouds.yaml is '
            f'readable and valid YAML.')
    except yaml.MarkedYAMLError as exc:
        # Its message may quote a password.
        mark = exc.problem_mark
        where = f'{mark.name}, line {mark.line + 1}' if mark else 'clouds.yaml'
        raise errors.Error(f'Cannot parse {text.cause(where)}.') from None
    return (
        neutron_client.Client(
            session=region.get_session(),
            interface=region.get_interface('network'),
            region_name=region.get_region_name('network') or None,
            endpoint_override=region.get_endpoint('network')),
        _nova_client(
            region.get_session(), region.get_interface('compute'),
            region.get_region_name('compute') or None,
            region.get_endpoint('compute')))
