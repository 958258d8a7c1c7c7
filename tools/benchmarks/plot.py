# SPDX-License-Identifier: Apache-2.0

"""Plot the results of the lab's soak, or of its benchmark."""

import argparse
import collections
import csv
import itertools
import statistics
import sys

import matplotlib
from matplotlib import figure

STEP = 0.1
COLOURS = {'stock': '#d55e00', 'patched': '#0072b2'}
KINDS = {'zombie': 'Zombie NICs', 'left': 'Any trace left'}
LAYOUTS = {'one network': 'o-', 'a network each': 's--'}


def _draw_races(races: list[dict[str, str]]) -> figure.Figure:
    """Draw the leaks against the delete's offset."""
    plot = figure.Figure(figsize=(8, 3.2), layout='constrained')
    plot.supxlabel('When the delete is sent, as a share of the attach',
                   fontsize='medium')
    panels = plot.subplots(ncols=len(KINDS), sharey=True)
    panels[0].set_ylabel('% of races')
    for panel, (column, title) in zip(panels, KINDS.items()):
        for nova, colour in {**COLOURS, 'stable': '#009e73'}.items():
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


def _draw_times(tries: list[dict[str, str]]) -> figure.Figure:
    """Draw the median time, and its range, against the number of NICs."""
    if any(one['version'] != '1' for one in tries):
        raise ValueError('it is from another version of the lab')
    plot = figure.Figure(figsize=(8, 3.2), layout='constrained')
    plot.supxlabel("The server's other NICs", fontsize='medium')
    panels = plot.subplots(ncols=2, sharey=True)
    for panel, work in zip(panels, ('attach', 'detach')):
        for (nova, colour), (layout, style) in itertools.product(
            COLOURS.items(), LAYOUTS.items(),
        ):
            seconds = collections.defaultdict(list)
            for one in tries:
                # With one NIC, the layouts are the same.
                if (one['work'], one['nova']) == (work, nova) and (
                    one['layout'] == layout or one['nics'] == '1'
                ):
                    seconds[int(one['nics'])].append(float(one['seconds']))
            nics = sorted(seconds)
            panel.plot(
                nics, [statistics.median(seconds[count]) for count in nics],
                style, color=colour, label=f'{nova}, {layout}')
            panel.vlines(
                nics, [min(seconds[count]) for count in nics],
                [max(seconds[count]) for count in nics], color=colour)
        panel.set(title=work.capitalize(), xticks=nics)
    panels[0].set(ylabel='Seconds', ylim=(0, None))
    panels[0].legend(frameon=False, fontsize='small')
    return plot


def main() -> None:
    parser = argparse.ArgumentParser(prog='./run plot', description=__doc__)
    parser.add_argument('results', help='the CSV file that the lab names')
    parser.add_argument('picture', help='an .svg or .png file to write')
    args = parser.parse_args()
    matplotlib.rcParams.update({'svg.fonttype': 'none', 'svg.hashsalt': '0'})
    try:
        with open(args.results, encoding='utf-8-sig', newline='') as file:
            rows = list(csv.DictReader(file))
        if not rows:
            raise ValueError('there is no result')
        draw = _draw_times if 'nics' in rows[0] else _draw_races
        draw(rows).savefig(args.picture, metadata={'Date': None})
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        sys.exit(f'Cannot plot {args.results}: {error!r}')


if __name__ == '__main__':
    main()
