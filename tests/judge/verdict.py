# SPDX-License-Identifier: Apache-2.0

"""Play a history on stock and on patched Nova, and pass or fail the patch."""

import dataclasses

from tests.judge import equality
from tests.judge import harms
from tests.judge import histories
from tests.judge import price

OUTAGE = 'but for an outage that met a read which only one side makes'
# How many such reads one history may have.
MOST_SPARED_READS = 3


@dataclasses.dataclass
class Verdict:
    """The summary counts outcomes. Only a failure has a reason."""

    outcome: str
    reason: str = ''

    @property
    def has_failed(self):
        return bool(self.reason)


def _failure(harm):
    return Verdict('failed (%s)' % harm.kind, harm.detail)


def _after_parting(comparison, patched, variants, outcome):
    for harm in comparison.lasting_losses():
        return _failure(harm)
    # Having got further, the patched run may meet one of stock Nova's bugs.
    errors = [(request, harm) for request, harm in comparison.new_errors()
              if not price.name(patched, harm)]
    if not errors:
        return Verdict(outcome)
    for record in variants:
        errors = [(request, harm) for request, harm in errors
                  if not harms.has_error(record, request)]
        if not errors:
            return Verdict(outcome + ', then an ERROR that stock can have too')
    return _failure(errors[0][1])


def compare(stock, patched, variants=()):
    """:param variants: stock's records of the history, each less one step"""
    difference = equality.first_difference(stock, patched)
    if difference:
        return Verdict('failed (differs)', difference)
    comparison = harms.Comparison(stock, patched)
    for harm in comparison.polling():
        return _failure(harm)
    if not stock['went_missing']:
        return Verdict('equal')
    first = comparison.first()
    if not first:
        return Verdict('no harm')
    if first.kind == 'parted':
        return _after_parting(comparison, patched, variants, 'parted')
    accepted = price.name(patched, first)
    if not accepted:
        return _failure(first)
    return _after_parting(
        comparison, patched, variants, 'paid the price (%s)' % accepted)


def judge(steps, play_stock, play_patched):
    """Compare two runs, and test whether an outage explains a failure.

    It does only if the history passes when it is played again with the same
    outage, and with the reads that only one side makes let through it.
    """
    def attempt(spared):
        stock, patched = play_stock(steps, spared), play_patched(steps, spared)
        variants = (play_stock(variant, spared)
                    for variant in histories.variants(steps))
        return (compare(stock, patched, variants),
                equality.first_one_sided_read(stock, patched))

    spared = []
    verdict, read = attempt(spared)
    while verdict.has_failed and read and len(spared) < MOST_SPARED_READS:
        spared = [*spared, read]
        again, read = attempt(spared)
        if not again.has_failed:
            return Verdict('%s, %s' % (again.outcome, OUTAGE))
    return verdict
