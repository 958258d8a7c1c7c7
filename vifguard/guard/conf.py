# SPDX-License-Identifier: Apache-2.0

"""The ``[vifguard]`` options of neutron.conf."""

from __future__ import annotations

import dataclasses
import re
import typing as ty

from oslo_config import cfg

from vifguard import errors

GROUP = cfg.OptGroup('vifguard', title='Guard for ports attached to servers')

OPTS = [
    cfg.StrOpt(
        'mode',
        default='log',
        choices=[
            ('log', 'Let the request through, and log a warning.'),
            ('enforce', 'Refuse the request with 409 Conflict.'),
        ],
        help='What to do with a request that deletes a port attached to a '
             'Nova server, or changes its device_id or device_owner.'),
    cfg.ListOpt(
        'nova_accounts',
        default=['neutron@Default', 'nova@Default'],
        help='The account in the [neutron] section of nova.conf, as a user '
             'ID or as USER_NAME@DOMAIN_NAME. Its requests are always '
             'allowed.'),
    cfg.ListOpt(
        'service_token_roles',
        default=['service'],
        help='A request that comes with a service token is always allowed if '
             'that token has one of these roles.'),
    cfg.ListOpt(
        'exempt_roles',
        default=[],
        help='Users with one of these roles are always allowed.'),
    cfg.BoolOpt(
        'trust_server_actions',
        default=True,
        help='Recognize a request that Nova makes with the token of a user, '
             'and no service token, by the action that is running on the '
             'server. A user can imitate such a request, so turn this off '
             'once every Nova service has [service_user] '
             'send_service_user_token = true. Turning it off sooner breaks '
             'the detach of ports that Nova created.'),
    cfg.IntOpt(
        'nova_timeout',
        default=10,
        min=1,
        max=300,
        help='Seconds to wait for each answer from Nova, which is asked with '
             'the credentials in the [nova] section.'),
]

# Anyone can send their own token as a service token.
_EVERYDAY_ROLES = frozenset({'member', '_member_', 'reader'})
# Keystone's user IDs are UUIDs or, from LDAP, SHA-256 digests.
_USER_ID = re.compile(r'[0-9a-f-]{32,}')


def list_opts() -> list[tuple[cfg.OptGroup, list[cfg.Opt]]]:
    """Tell oslo-config-generator about the options."""
    return [(GROUP, OPTS)]


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options, checked. Names are lower case: Keystone ignores case."""

    enforce: bool
    nova_accounts: frozenset[str]
    service_token_roles: frozenset[str]
    exempt_roles: frozenset[str]
    trust_server_actions: bool
    nova_timeout: int


def _read(conf: cfg.ConfigOpts, name: str) -> ty.Any:
    """Return an option's value, whose type its entry in OPTS gives."""
    try:
        value = conf.vifguard[name]
    except (cfg.Error, ValueError) as error:
        raise errors.Error(f'[vifguard] {name}: {error}')
    if value is None:
        raise errors.Error(f'[vifguard] {name}: the value is empty')
    return value


def _names(values: list[str]) -> frozenset[str]:
    return frozenset(value.lower() for value in values if value)


def _check_account(account: str) -> None:
    if '@' in account:
        user, _, domain = account.rpartition('@')
        is_valid = bool(user and domain)
    else:
        is_valid = bool(_USER_ID.fullmatch(account))
    if not is_valid:
        raise errors.Error(
            f'[vifguard] nova_accounts: {account!r} is neither a user ID nor '
            f'USER_NAME@DOMAIN_NAME')


def _check_can_enforce(conf: cfg.ConfigOpts) -> None:
    if conf.auth_strategy != 'keystone':
        raise errors.Error(
            '[vifguard] mode = enforce needs [DEFAULT] auth_strategy = '
            'keystone, to tell Nova from other callers')
    if not (conf.nova.auth_type or conf.nova.auth_section):
        raise errors.Error(
            '[vifguard] mode = enforce needs credentials to ask Nova about '
            'servers: set auth_type and an admin account in the [nova] '
            'section')


def load(conf: cfg.ConfigOpts) -> Settings:
    """Read every option now; oslo.config would only fail on first use."""
    conf.register_group(GROUP)
    conf.register_opts(OPTS, GROUP)
    settings = Settings(
        enforce=_read(conf, 'mode') == 'enforce',
        nova_accounts=_names(_read(conf, 'nova_accounts')),
        service_token_roles=_names(_read(conf, 'service_token_roles')),
        exempt_roles=_names(_read(conf, 'exempt_roles')),
        trust_server_actions=_read(conf, 'trust_server_actions'),
        nova_timeout=_read(conf, 'nova_timeout'))

    for account in sorted(settings.nova_accounts):
        _check_account(account)
    if everyday := settings.service_token_roles & _EVERYDAY_ROLES:
        raise errors.Error(
            f'[vifguard] service_token_roles: with {min(everyday)!r}, any '
            f'user could pass for Nova; name a role that only services have')
    if not (settings.trust_server_actions or settings.service_token_roles):
        raise errors.Error(
            '[vifguard] trust_server_actions = false needs a role in '
            "service_token_roles, or Nova's own detach would be refused")
    if settings.enforce:
        _check_can_enforce(conf)
    return settings
