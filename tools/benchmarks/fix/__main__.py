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

"""What the fix costs, against stock Nova and against its limits."""

import argparse
import json
import pathlib
import random
import subprocess
import sys
import tempfile
import typing as ty

from tests.audit import standins
from tools import suites
from tools import tree
from tools import workers


def _measure(root: pathlib.Path, **orders: ty.Any) -> ty.Any:
    with tempfile.TemporaryDirectory() as folder:
        file = pathlib.Path(folder, 'figures')
        file.write_text(json.dumps(orders))
        if subprocess.call(
            [sys.executable, '-Wignore', '-m', 'tools.benchmarks.fix.worker',
             file],
            cwd=folder, env=workers.environment(root),
        ):
            sys.exit('The benchmark itself failed.')
        return json.loads(file.read_text())


def _within(what: str, figure: float, limit: float) -> bool:
    print(f'{what:64}{figure:>8.4g}, limit {limit:.4g}',
          '' if figure <= limit else 'OVER', flush=True)
    return figure <= limit


def _nova(part: str, patched: bool = True) -> pathlib.Path:
    return tree.build(suites.TREES / f'bench-{part}-{patched}', patched).root


def _sweep(root: pathlib.Path, count: int) -> ty.Any:
    dice = random.Random(0)
    servers: dict[str, list[str]] = {}
    with standins.Cloud() as neutron:
        for server in [standins.make_id(dice) for _ in range(count)]:
            for _ in range(4):
                port = standins.make_port(dice, server)
                neutron.ports[port['id']] = port | {'binding:host_id': 'host1'}
                servers.setdefault(server, []).append(port['id'])
        neutron.freeze()
        figures = _measure(root, of='sweep', url=neutron.url, servers=servers)
    print(f'{count} servers with 4 NICs:', ', '.join(
        f'{name} {figure:.5g}' for name, figure in figures.items()))
    return figures


def calls(args: argparse.Namespace) -> list[bool]:
    root = _nova('calls')
    stock = _measure(_nova('calls', patched=False), of='calls')
    patched = _measure(root, of='calls')
    met = [
        _within(f'{work}: calls to {service}, of which stock makes '
                f'{stock[work][service]}', patched[work][service],
                stock[work][service] + extra)
        for work, service, extra in (
            ('attach', 'Neutron', 0), ('attach', 'conductor', 0),
            ('detach', 'Neutron', 0), ('detach', 'conductor', 2))]
    small, large = _sweep(root, 1000), _sweep(root, 10000)
    heal = 1000 * stock['heal']['Neutron']
    return met + [
        _within('sweep: Neutron requests', small['Neutron'], 41),
        _within(f"sweep: the same, in % of the heal task's {heal}",
                100 * small['Neutron'] / heal, 1),
        _within('sweep: conductor calls', small['conductor'], 0),
        _within('sweep: CPU seconds', small['CPU'], 1),
        _within('sweep: MiB, with the records', small['MiB'], 20),
        *(_within(f'ten times the servers: times the {name}',
                  large[name] / small[name], limit)
          for name, limit in (('Neutron', 10), ('CPU', 15), ('MiB', 11)))]


def cycles(args: argparse.Namespace) -> list[bool]:
    first, *_, last = _measure(_nova('cycles'), of='cycles', count=args.cycles)
    span = last['cycles'] - first['cycles']
    limits = dict.fromkeys(('locks', 'threads', 'jobs', 'records', 'files'), 0)
    # Caches take some blocks of memory. A leak would take one in each cycle.
    limits['blocks'] = 1000 + span // 10
    return [
        _within(f'growth over the last {span} cycles: {name}',
                last[name] - first[name], limit)
        for name, limit in limits.items()]


def times(args: argparse.Namespace) -> list[bool]:
    return [not subprocess.call([suites.CHECKOUT / 'run', 'lab', 'bench'])]


def main() -> int:
    parts = {part.__name__: part for part in (calls, cycles, times)}
    parser = argparse.ArgumentParser(prog='./run bench', description=__doc__)
    parser.add_argument(
        '--only', choices=parts,
        help='"calls" includes the sweep; "times" needs root, for the lab')
    parser.add_argument(
        '--cycles', type=int, default=10000, metavar='N',
        choices=range(100, 100001, 100), help='100 to 100000, in hundreds')
    args = parser.parse_args()
    met = [one for name, part in parts.items() if args.only in (None, name)
           for one in part(args)]
    return 0 if all(met) else 1


if __name__ == '__main__':
    sys.exit(main())
