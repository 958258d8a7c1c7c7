# SPDX-License-Identifier: Apache-2.0

"""Read the host's domains from libvirt."""

from __future__ import annotations

import collections
from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import typing as ty
from xml.etree import ElementTree

from vifguard.audit import deadline
from vifguard.audit import model
from vifguard.audit import text
from vifguard import errors

if ty.TYPE_CHECKING:
    import libvirt as libvirt_types

T = ty.TypeVar('T')

# Followed by the version of Nova's metadata.
_NOVA_TAG = '{http://openstack.org/xmlns/libvirt/nova/'
_NO_LOGIN = (
    "it wants a login, and no auth.conf has one for it. Run the audit as "
    "Nova's user, or set LIBVIRT_AUTH_FILE to Nova's auth.conf.")


class Hypervisor:
    def __init__(self, uri: str, timeout: float) -> None:
        import libvirt

        # By default libvirt prints each error as well as raising it.
        libvirt.registerErrorHandler(lambda context, error: None, None)
        self._libvirt = libvirt
        self._uri = uri
        self._timeout = timeout
        self._lacks_credentials = False

    def guests(self) -> list[model.Guest]:
        """Return every domain, Nova's or not."""
        return self._ask(lambda connection: list(self._domains(connection)))

    def hostname(self) -> str:
        """Return the name of the machine that libvirt runs on."""
        return self._ask(lambda connection: connection.getHostname())

    def _ask(self, question: Callable[[libvirt_types.virConnect], T]) -> T:
        def connect_and_ask() -> T:
            with contextlib.closing(self._connect()) as connection:
                return question(connection)

        peer = f'libvirt at {text.cause(self._uri)}'
        try:
            return deadline.call(connect_and_ask, self._timeout, peer)
        except self._libvirt.libvirtError as exc:
            cause = _NO_LOGIN if self._lacks_credentials else text.cause(exc)
            raise errors.Error(f'Cannot read {peer}: {cause}')

    def _decline_prompt(self, wanted: list[object], opaque: None) -> int:
        """Refuse, as Nova does, any credential that auth.conf lacks."""
        self._lacks_credentials = bool(wanted)
        return -1 if wanted else 0

    def _connect(self) -> libvirt_types.virConnect:
        libvirt = self._libvirt
        # libvirt takes only these kinds of credential from auth.conf.
        kinds = [
            libvirt.VIR_CRED_AUTHNAME, libvirt.VIR_CRED_PASSPHRASE,
            libvirt.VIR_CRED_REALM, libvirt.VIR_CRED_ECHOPROMPT,
            libvirt.VIR_CRED_NOECHOPROMPT, libvirt.VIR_CRED_EXTERNAL]
        return libvirt.openAuth(
            self._uri, [kinds, self._decline_prompt, None],
            libvirt.VIR_CONNECT_RO)

    def _domains(
        self, connection: libvirt_types.virConnect,
    ) -> Iterator[model.Guest]:
        def listed(flag: int) -> set[str]:
            return {
                each.UUIDString() for each in connection.listAllDomains(flag)}

        libvirt = self._libvirt
        domains = connection.listAllDomains(0)
        # Three listings save two round trips for each domain.
        stopped = listed(libvirt.VIR_CONNECT_LIST_DOMAINS_INACTIVE)
        paused = listed(libvirt.VIR_CONNECT_LIST_DOMAINS_PAUSED)
        transient = listed(libvirt.VIR_CONNECT_LIST_DOMAINS_TRANSIENT)
        for domain in domains:
            uuid = domain.UUIDString()
            live = persistent = None
            try:
                if uuid not in stopped:
                    live = domain.XMLDesc(0)
                if uuid not in transient:
                    persistent = domain.XMLDesc(
                        libvirt.VIR_DOMAIN_XML_INACTIVE)
                held = uuid in paused and (
                    domain.state()[1] != libvirt.VIR_DOMAIN_PAUSED_USER)
            except libvirt.libvirtError as exc:
                if exc.get_error_code() == libvirt.VIR_ERR_NO_DOMAIN:
                    continue  # Deleted since the listing.
                raise
            if live or persistent:
                yield _parse(live, persistent, held)


def _parse(
    live_xml: str | None, persistent_xml: str | None, held: bool,
) -> model.Guest:
    live = ElementTree.fromstring(live_xml) if live_xml else None
    persistent = (
        ElementTree.fromstring(persistent_xml) if persistent_xml else None)
    roots = [each for each in (live, persistent) if each is not None]
    root = roots[0]
    metadata = [
        element for each in roots for element in each.iterfind('metadata/*')
        if element.tag.startswith(_NOVA_TAG)]
    return model.Guest(
        uuid=root.findtext('uuid', ''),
        domain=root.findtext('name', ''),
        is_nova=bool(metadata),
        name=metadata[0].findtext('{*}name', '') if metadata else '',
        running=live is not None,
        held=held,
        nics=_merge_nics(live, persistent),
        port_ids=tuple({
            port.get('uuid', '') for element in metadata
            for port in element.iterfind('{*}ports/{*}port')}))


def _merge_nics(
    live: ElementTree.Element | None, persistent: ElementTree.Element | None,
) -> tuple[model.Nic, ...]:
    """Match the NICs of the live XML with those of the persistent XML.

    Device names cannot be used: those that libvirt picks are live only.
    """
    nics = _nics_by_key(live, is_live=True)
    for key, nic in _nics_by_key(persistent, is_live=False).items():
        nics[key] = nics[key]._replace(persistent=True) if key in nics else nic
    return tuple(nics.values())


def _nics_by_key(
    root: ElementTree.Element | None, is_live: bool,
) -> dict[tuple[str, str, int], model.Nic]:
    """Key each NIC by its MAC, its stem, and its place among its twins."""
    nics: dict[tuple[str, str, int], model.Nic] = {}
    if root is None:
        return nics
    twins: collections.Counter[tuple[str, str]] = collections.Counter()
    for element in root.iterfind('devices/interface'):
        nic = _parse_nic(element, is_live)
        twins[nic.mac, nic.stem] += 1
        nics[nic.mac, nic.stem, twins[nic.mac, nic.stem]] = nic
    return nics


def _parse_nic(element: ElementTree.Element, live: bool) -> model.Nic:
    def get(path: str, attribute: str) -> str:
        child = element.find(path)
        return '' if child is None else child.get(attribute, '')

    device = (get('target', 'dev') or get('source', 'path') or
              get('source', 'dev'))
    return model.Nic(
        mac=get('mac', 'address').lower(),
        device=device,
        stem=(model.device_stem(device) or
              model.device_stem(get('source', 'bridge'))),
        port_id=get('virtualport/parameters', 'interfaceid'),
        kind=element.get('type', ''),
        live=live,
        persistent=not live)
