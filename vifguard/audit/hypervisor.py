# SPDX-License-Identifier: Apache-2.0

"""Read the host's domains from libvirt."""

from __future__ import annotations

import collections
from collections.abc import Iterator
import contextlib
import typing as ty
from xml.etree import ElementTree

from vifguard.audit import deadline
from vifguard.audit import model
from vifguard.audit import text
from vifguard import errors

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
        peer = f'libvirt at {text.cause(self._uri)}'
        try:
            return deadline.call(self._read, self._timeout, peer)
        except self._libvirt.libvirtError as exc:
            cause = _NO_LOGIN if self._lacks_credentials else text.cause(exc)
            raise errors.Error(f'Cannot read {peer}: {cause}')

    def _decline_prompt(self, wanted: list[object], opaque: None) -> int:
        """Refuse, as Nova does, any credential that auth.conf lacks."""
        self._lacks_credentials = bool(wanted)
        return -1 if wanted else 0

    def _read(self) -> list[model.Guest]:
        libvirt = self._libvirt
        # libvirt takes only these kinds of credential from auth.conf.
        kinds = [
            libvirt.VIR_CRED_AUTHNAME, libvirt.VIR_CRED_PASSPHRASE,
            libvirt.VIR_CRED_REALM, libvirt.VIR_CRED_ECHOPROMPT,
            libvirt.VIR_CRED_NOECHOPROMPT, libvirt.VIR_CRED_EXTERNAL]
        with contextlib.closing(libvirt.openAuth(
            self._uri, [kinds, self._decline_prompt, None],
            libvirt.VIR_CONNECT_RO,
        )) as connection:
            return list(self._read_domains(connection))

    def _read_domains(self, connection: ty.Any) -> Iterator[model.Guest]:
        libvirt = self._libvirt
        domains = connection.listAllDomains(0)
        # Three listings save two round trips for each domain.
        stopped, paused, transient = (
            {domain.UUIDString() for domain in connection.listAllDomains(flag)}
            for flag in (
                libvirt.VIR_CONNECT_LIST_DOMAINS_INACTIVE,
                libvirt.VIR_CONNECT_LIST_DOMAINS_PAUSED,
                libvirt.VIR_CONNECT_LIST_DOMAINS_TRANSIENT))
        for domain in domains:
            uuid = domain.UUIDString()
            try:
                live = None if uuid in stopped else domain.XMLDesc(0)
                persistent = None if uuid in transient else domain.XMLDesc(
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
    roots = {
        live: ElementTree.fromstring(xml)
        for live, xml in ((True, live_xml), (False, persistent_xml)) if xml}
    root = next(iter(roots.values()))
    metadata = [
        element for each in roots.values()
        for element in each.iterfind('metadata/*')
        if element.tag.startswith(_NOVA_TAG)]
    return model.Guest(
        uuid=root.findtext('uuid', ''),
        domain=root.findtext('name', ''),
        is_nova=bool(metadata),
        name=metadata[0].findtext('{*}name', '') if metadata else '',
        running=True in roots,
        held=held,
        nics=_merge_nics(roots),
        port_ids=tuple({
            port.get('uuid', '') for element in metadata
            for port in element.iterfind('{*}ports/{*}port')}))


def _merge_nics(
    roots: dict[bool, ElementTree.Element],
) -> tuple[model.Nic, ...]:
    """Match the NICs of the live XML with those of the persistent XML.

    Device names cannot be used: those that libvirt picks are live only.
    """
    nics: dict[tuple[str, str, int], model.Nic] = {}
    for live, root in roots.items():
        seen: collections.Counter[tuple[str, str]] = collections.Counter()
        for element in root.iterfind('devices/interface'):
            nic = _parse_nic(element, live)
            seen[nic.mac, nic.stem] += 1
            key = (nic.mac, nic.stem, seen[nic.mac, nic.stem])
            twin = nics.get(key)
            nics[key] = twin._replace(persistent=True) if twin else nic
    return tuple(nics.values())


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
