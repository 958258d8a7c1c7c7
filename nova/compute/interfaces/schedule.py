# SPDX-License-Identifier: Apache-2.0

"""A queue of things that are each due at some moment."""

from __future__ import annotations

from collections.abc import Iterator
import heapq
import typing as ty

T = ty.TypeVar('T')


class Schedule(ty.Generic[T]):
    """It holds an item at most once, and has no lock of its own."""

    def __init__(self) -> None:
        self._moments: dict[T, float] = {}
        # An entry whose item has been brought forward is skipped later.
        self._heap: list[tuple[float, T]] = []

    def __contains__(self, item: T) -> bool:
        return item in self._moments

    def __iter__(self) -> Iterator[T]:
        return iter(self._moments)

    def add(self, item: T, moment: float) -> None:
        """Make the item due at this moment, unless it is due earlier."""
        if item not in self._moments or moment < self._moments[item]:
            self._moments[item] = moment
            heapq.heappush(self._heap, (moment, item))

    def next_moment(self) -> float | None:
        while self._heap:
            moment, item = self._heap[0]
            if self._moments.get(item) == moment:
                return moment
            heapq.heappop(self._heap)
        return None

    def take_one(self, now: float) -> T | None:
        """Remove and return the most overdue item, if any is due."""
        moment = self.next_moment()
        if moment is None or moment > now:
            return None
        _moment, item = heapq.heappop(self._heap)
        del self._moments[item]
        return item

    def take_all(self, now: float) -> list[T]:
        due = []
        while (item := self.take_one(now)) is not None:
            due.append(item)
        return due
