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

"""Plot the soak's leaks against the delete's offset."""

import argparse
import collections
import csv
import sys

import matplotlib
from matplotlib import figure

STEP = 0.1
COLOURS = {'stock': '#d55e00', 'patched': '#0072b2'}
KINDS = {'zombie': 'Zombie NICs', 'left': 'Any trace left'}


def _draw(races: list[dict[str, str]]) -> figure.Figure:
    plot = figure.Figure(figsize=(8, 3.2), layout='constrained')
    plot.supxlabel('When the delete is sent, as a share of the attach',
                   fontsize='medium')
    panels = plot.subplots(ncols=len(KINDS), sharey=True)
    panels[0].set_ylabel('% of races')
    for panel, (column, title) in zip(panels, KINDS.items()):
        for nova, colour in COLOURS.items():
            bins = collections.defaultdict(list)
            for race in races:
                if race['nova'] == nova:
                    bins[int(float(race['offset']) / STEP)].append(
                        race[column] not in ('', '0'))
            leaks = sum(map(sum, bins.values()))
            panel.plot(
                [(number + 0.5) * STEP for number in sorted(bins)],
                [100 * sum(bins[number]) / len(bins[number])
                 for number in sorted(bins)], 'o-', color=colour,
                label=f'{nova}: {leaks} of {sum(map(len, bins.values()))}')
        panel.set(title=title, ylim=(-5, 130), yticks=range(0, 101, 25))
        panel.legend(loc='upper center', ncols=2, frameon=False,
                     fontsize='small')
    return plot


def main() -> None:
    parser = argparse.ArgumentParser(prog='./run plot', description=__doc__)
    parser.add_argument('races', help='the CSV file that the soak names')
    parser.add_argument('picture', help='an .svg or .png file to write')
    args = parser.parse_args()
    matplotlib.rcParams.update({'svg.fonttype': 'none', 'svg.hashsalt': '0'})
    try:
        with open(args.races, encoding='utf-8-sig', newline='') as file:
            races = list(csv.DictReader(file))
        if not races:
            raise ValueError('there is no race')
        _draw(races).savefig(args.picture, metadata={'Date': None})
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        sys.exit(f'Cannot plot {args.races}: {error!r}')


if __name__ == '__main__':
    main()
