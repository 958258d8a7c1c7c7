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

"""Take the host's name, addresses and credentials from nova.conf."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import re
import socket
import typing as ty

from keystoneauth1 import loading as ks_loading
from neutronclient.v2_0 import client as neutron_client
from oslo_config import cfg
from oslo_config import iniparser

from vifguard.audit import text
from vifguard import errors

MAX_FILE_SIZE = 4 * 1024 * 1024

# os-vif's default, then that of Open vSwitch's own tools.
_OVSDB_ADDRESSES = ('tcp:127.0.0.1:6640', 'unix:/run/openvswitch/db.sock')
_LIBVIRT_URIS = {'lxc': 'lxc:///', 'parallels': 'parallels:///system'}
# What Nova passes from its keystoneauth adapter to its Neutron client.
_ENDPOINT_KEYS = (
    'service_type', 'service_name', 'interface', 'region_name',
    'endpoint_override')
_SWALLOWED_SECRET = re.compile(r'\n\w*(password|secret|token)\s*[=:]', re.I)


class Settings(ty.NamedTuple):
    host: str
    libvirt_uri: str
    ovsdb_addresses: Sequence[str]
    neutron_client: ty.Any


def _parse(parser: ty.Any) -> None:
    """Parse as oslo.config does, but take a BOM and never quote a line."""
    name = text.cause(parser.filename)
    with open(parser.filename, encoding='utf-8-sig', errors='replace') as file:
        content = file.read(MAX_FILE_SIZE + 1)
    if len(content) > MAX_FILE_SIZE:
        raise errors.Error(f'{name} is over the limit of 4 MiB.')
    if '\0' in content:
        raise errors.Error(f'{name} is not UTF-8 text.')
    try:
        iniparser.BaseParser.parse(parser, content.split('\n'))
    except iniparser.ParseError as exc:
        # The line may hold a password.
        raise errors.Error(
            f'Cannot parse {name}, line {exc.lineno}: {exc.msg}.') from None
    _check_indentation(name, parser.sections)


def _check_indentation(
    name: str, sections: dict[str, dict[str, list[str]]],
) -> None:
    """Refuse a secret that an indent has joined to the option above it.

    Any error about that option would quote its value, secret and all.
    """
    elsewhere = sections.get('neutron', {}).get('auth_section', [])
    for section in ('neutron', *elsewhere):
        for key, values in sections.get(section, {}).items():
            if any(map(_SWALLOWED_SECRET.search, values)):
                raise errors.Error(
                    f'In {name}, the indented lines after [{section}] '
                    f'{text.cause(key)} count as part of its value. Remove '
                    f'their indentation.')


@contextlib.contextmanager
def _our_parser() -> Iterator[None]:
    # oslo.config has no hook for this.
    original = cfg.ConfigParser.parse
    setattr(cfg.ConfigParser, 'parse', _parse)
    try:
        yield
    finally:
        setattr(cfg.ConfigParser, 'parse', original)


def load(
    config_args: Sequence[str], cloud: str | None, timeout: float,
) -> Settings:
    """Read the configuration as nova-compute would with these arguments.

    :param config_args: oslo.config's --config-file and --config-dir options
    :param cloud: an entry of clouds.yaml to use in place of [neutron]
    """
    try:
        conf = _read(config_args, optional=bool(cloud and not config_args))
        ovsdb = conf.os_vif_ovs.ovsdb_connection
        return Settings(
            host=conf.host,
            libvirt_uri=conf.libvirt.connection_uri or _LIBVIRT_URIS.get(
                conf.libvirt.virt_type, 'qemu:///system'),
            ovsdb_addresses=(
                [each.strip() for each in ovsdb.split(',')] if ovsdb
                else _OVSDB_ADDRESSES),
            neutron_client=(
                _client_from_cloud(cloud, timeout) if cloud
                else _client_from_conf(conf, timeout)))
    except errors.Error:
        raise
    except cfg.NoSuchOptError:
        # Its message would give away what follows a $ in a password.
        raise errors.Error(
            'A value in the configuration has a $ that names no option '
            'known to the audit. Write $$ for a dollar sign.') from None
    except Exception as exc:
        raise errors.Error(
            f'Cannot use the configuration: {text.cause(exc)}') from None


def _read(config_args: Sequence[str], optional: bool) -> cfg.ConfigOpts:
    conf = cfg.ConfigOpts()
    conf.register_opts([
        cfg.StrOpt('host', default=socket.gethostname()),
        # Other values often refer to these.
        cfg.StrOpt('my_ip'),
        cfg.StrOpt('state_path')])
    conf.register_opts(
        [cfg.StrOpt('connection_uri'), cfg.StrOpt('virt_type')], 'libvirt')
    conf.register_opt(cfg.StrOpt('ovsdb_connection'), 'os_vif_ovs')
    ks_loading.register_session_conf_options(conf, 'neutron')
    ks_loading.register_adapter_conf_options(
        conf, 'neutron', include_deprecated=False)
    conf.set_default('service_type', 'network', 'neutron')
    conf.set_default('valid_interfaces', ['internal', 'public'], 'neutron')

    with _our_parser():
        try:
            conf(list(config_args), project='nova', prog='nova-compute')
        except cfg.ConfigFilesPermissionDeniedError:
            if not optional:
                raise
            conf([], default_config_files=[], default_config_dirs=[])
    return conf


def _client_from_conf(conf: cfg.ConfigOpts, timeout: float) -> ty.Any:
    # Only now, since this follows auth_section to another group.
    ks_loading.register_auth_conf_options(conf, 'neutron')
    auth = ks_loading.load_auth_from_conf_options(conf, 'neutron')
    if auth is None:
        read = ', '.join([*conf.config_file, *conf.config_dirs])
        raise errors.Error(
            (f'No [neutron] auth_type in {text.cause(read)}.' if read
             else 'Found no nova.conf.') +
            " Name nova-compute's files with --config-file, or use "
            "--os-cloud.")
    session = ks_loading.load_session_from_conf_options(
        conf, 'neutron', auth=auth, timeout=timeout)
    adapter = ks_loading.load_adapter_from_conf_options(
        conf, 'neutron', session=session)
    return neutron_client.Client(
        session=session,
        **{key: getattr(adapter, key) for key in _ENDPOINT_KEYS})


def _client_from_cloud(cloud: str, timeout: float) -> ty.Any:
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
    return neutron_client.Client(
        session=region.get_session(),
        interface=region.get_interface('network'),
        region_name=region.get_region_name('network') or None,
        endpoint_override=region.get_endpoint('network'))
