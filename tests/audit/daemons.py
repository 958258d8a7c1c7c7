# SPDX-License-Identifier: Apache-2.0

"""A real libvirtd and a real ovsdb-server, each in a temporary folder."""

import contextlib
from importlib import util as import_util
import os
import pathlib
import shutil
import socket
import subprocess
import time

import fixtures
import testtools

from tests.audit import standins

_NOBODY = 65534


def find(program):
    path = os.pathsep.join([os.environ.get('PATH', ''), '/usr/sbin'])
    return shutil.which(program, path=path)


def needs(*programs, module='os'):
    """Skip a test that this machine cannot run, except in ./run audit."""
    present = all(map(find, programs)) and import_util.find_spec(module)
    return testtools.skipUnless(
        present or os.environ.get('VIFGUARD_NO_SKIPS'),
        f'needs {", ".join(programs)}; see ./run audit')


def _run(*command, **options):
    subprocess.run(command, check=True, capture_output=True, **options)


def _free_port():
    with socket.create_server(('127.0.0.1', 0)) as probe:
        return probe.getsockname()[1]


class Pki(fixtures.Fixture):
    """A CA, and one certificate for server and client, as libvirt names them.
    """

    def _setUp(self):
        self.folder = self.useFixture(fixtures.TempDir()).path
        self.ca, self.cert, self.key = (
            f'{self.folder}/{name}.pem'
            for name in ('cacert', 'clientcert', 'clientkey'))
        request = (
            'openssl', 'req', '-x509', '-nodes', '-newkey', 'ec', '-pkeyopt',
            'ec_paramgen_curve:P-256')
        _run(*request, '-subj', '/CN=ca', '-out', self.ca,
             '-keyout', f'{self.folder}/cakey.pem')
        _run(*request, '-subj', '/CN=peer', '-out', self.cert,
             '-keyout', self.key, '-CA', self.ca,
             '-CAkey', f'{self.folder}/cakey.pem',
             '-addext', 'basicConstraints=CA:false',
             '-addext', 'subjectAltName=IP:127.0.0.1')


class _Daemon(fixtures.Fixture):
    def start(self, command, addresses, **options):
        """Return once it listens at each path or loopback port."""
        process = subprocess.Popen(command, **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        for address in addresses:
            unix = isinstance(address, str)
            for _ in range(6000):
                with socket.socket(
                    socket.AF_UNIX if unix else socket.AF_INET,
                ) as probe, contextlib.suppress(OSError):
                    probe.connect(address if unix else ('127.0.0.1', address))
                    break
                if process.poll() is not None:
                    raise RuntimeError(f'{command[0]} did not start')
                time.sleep(0.01)


class Ovsdb(_Daemon):
    """An ovsdb-server with an empty br-int, and no switch behind it."""

    def __init__(self, pki=None):
        super().__init__()
        self._pki = pki

    def _setUp(self):
        folder = self.useFixture(fixtures.TempDir()).path
        self.socket = f'{folder}/db.sock'
        self.address = f'unix:{self.socket}'
        _run('ovsdb-tool', 'create', f'{folder}/db')
        command = [
            find('ovsdb-server'), f'{folder}/db', f'--remote=p{self.address}',
            f'--unixctl={folder}/ctl', '--verbose=off']
        addresses = [self.socket]
        if self._pki:
            port = _free_port()
            self.ssl_address = f'ssl:127.0.0.1:{port}'
            addresses.append(port)
            command += [
                f'--remote=pssl:{port}:127.0.0.1', '-p', self._pki.key,
                '-c', self._pki.cert, '-C', self._pki.ca]
        self.start(command, addresses)
        self.vsctl('init', '--', 'add-br', 'br-int')

    def vsctl(self, *args):
        return subprocess.check_output(
            ['ovs-vsctl', f'--db={self.address}', '--no-wait', '--timeout=600',
             *args], text=True)

    def add_port(self, name, ids, *settings):
        self.vsctl(
            'add-port', 'br-int', name, '--', 'set', 'Interface', name,
            'mtu_request=1500', *settings,
            *(f'external_ids:{key}="{value}"' for key, value in ids.items()))


class Libvirtd(_Daemon):
    """An unprivileged libvirtd with its test driver and no other.

    Like Kolla-Ansible's, it wants a SASL login over TCP. Its socket is open.
    """

    def _setUp(self):
        self.folder = folder = pathlib.Path(
            self.useFixture(fixtures.TempDir()).path)
        self.pki = self.useFixture(Pki())
        shutil.copytree(self.pki.folder, folder, dirs_exist_ok=True)
        self.socket = f'{folder}/libvirt-sock'
        self.tcp_port, self.tls_port = _free_port(), _free_port()
        (folder / 'libvirtd.conf').write_text(f"""
            unix_sock_dir = "{folder}"
            auth_unix_ro = "none"
            auth_unix_rw = "none"
            listen_addr = "127.0.0.1"
            listen_tcp = 1
            tcp_port = "{self.tcp_port}"
            auth_tcp = "sasl"
            tls_port = "{self.tls_port}"
            auth_tls = "sasl"
            ca_file = "{folder}/cacert.pem"
            cert_file = "{folder}/clientcert.pem"
            key_file = "{folder}/clientkey.pem"
            log_outputs = "4:file:{folder}/log"
        """)
        (folder / 'libvirt.conf').write_text(
            f'mech_list: digest-md5\nsasldb_path: {folder}/passwd.db\n')
        _run(find('saslpasswd2'), '-c', '-p', '-a', 'libvirt', '-f',
             folder / 'passwd.db', 'nova', input=standins.PASSWORD.encode())

        account = {}
        if os.geteuid() == 0:
            # As root it would use the folders of the machine's own libvirt.
            account = {'user': _NOBODY, 'group': _NOBODY}
            for path in (folder, *folder.iterdir()):
                os.chown(path, _NOBODY, _NOBODY)
        self.start(
            [find('libvirtd'), '--listen', '-f', folder / 'libvirtd.conf'],
            [self.socket, self.tcp_port, self.tls_port], **account,
            env=dict.fromkeys((
                'HOME', 'LIBVIRT_DRIVER_DIR', 'SASL_CONF_PATH',
                'XDG_CACHE_HOME', 'XDG_CONFIG_HOME', 'XDG_RUNTIME_DIR',
            ), str(folder)))

    def define_host(self, name, domains):
        """Write the file that the test driver reads for /FOLDER/NAME.xml."""
        path = self.folder / f'{name}.xml'
        path.write_text(f'<node>{"".join(domains)}</node>')
        path.chmod(0o644)
