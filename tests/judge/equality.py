# SPDX-License-Identifier: Apache-2.0

"""Until a port goes missing, patched Nova is stock Nova, fact for fact."""

import os

# A report shows this many facts, and this many characters of each.
SHOWN, WIDTH = 4, 110


def _excerpts(one, other):
    """Cut two long texts down to where they begin to differ."""
    one, other = one or 'nothing', other or 'nothing'
    start = max(0, len(os.path.commonprefix([one, other])) - WIDTH // 3)
    return one[start:start + WIDTH], other[start:start + WIDTH]


def _describe(step, names, stock, patched):
    # Rows come last, as they say the least to a reader.
    names = sorted(names, key=lambda name: (' of row ' in name, name))
    lines = ['after "%s", these differ:' % step]
    for name in names[:SHOWN]:
        lines.append('  %s\n    stock:   %s\n    patched: %s' % (
            name, *_excerpts(stock.get(name), patched.get(name))))
    if names[SHOWN:]:
        lines.append('  and %d more' % len(names[SHOWN:]))
    return '\n'.join(lines)


def first_difference(stock, patched):
    """Describe the first look at which two records differ, if there is one.

    Looks that follow the moment when a port went missing on stock are left to
    harms.py. A port that only the patch deletes is a difference.
    """
    facts, patched_facts = {}, {}
    for look, patched_look in zip(stock['looks'], patched['looks']):
        if stock['went_missing'] and look['time'] > stock['went_missing']:
            break
        facts.update(look['changes'])
        patched_facts.update(patched_look['changes'])
        names = [name for name in {*look['changes'], *patched_look['changes']}
                 if facts.get(name) != patched_facts.get(name)]
        if names:
            return _describe(look['after'], names, facts, patched_facts)
    return None


def first_one_sided_read(stock, patched):
    """Find a request's read of Neutron that met an outage on one side only."""
    ours, theirs = patched['hindered_reads'], stock['hindered_reads']
    return min((read for read in ours + theirs
                if (read in ours) != (read in theirs)), default=None)
