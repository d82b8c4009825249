"""Sums uses in bounded memory until the sender takes them. No I/O."""

import math
import operator
import threading
from collections.abc import Callable, Mapping

from ._names import checked_size
from ._records import UsageRecord, count_records, gauge_record

MAX_COUNT = 10**12
ENTRY_BYTES = 128  # charged for each entry, on top of its names
DEFAULT_CATEGORY = "config"

Name = tuple[str, str]


class Buffer:
    """count, gauge, hold and release never raise: what they cannot keep is counted as dropped."""

    def __init__(self, limit: int, clock: Callable[[], float], labels: Mapping[str, str]) -> None:
        self.dropped = 0
        self.drop_reason = ""
        self._limit = limit
        self._clock = clock
        self._labels = labels  # the service and the env, where they are set
        # Reentrant, because a signal handler may count or close in the middle of a count.
        self._lock = threading.RLock()
        self._closed = False
        self._size = 0
        self._sums: dict[tuple[str, int], dict[str, int]] = {}
        self._spilled: list[tuple[str, int, dict[str, int]]] = []  # sums that could grow no more
        self._gauges: dict[Name, tuple[float, float]] = {}
        self._held: dict[Name, int] = {}
        self._held_size = 0
        self._held_hour: int | None = None  # when the holds were last reported

    def count(self, category: str, key: str, n: int) -> None:
        weight = 1
        try:
            n = operator.index(n)
            if not 0 <= n <= MAX_COUNT:
                raise ValueError("a count is a whole number from 0 to 10^12")
            weight = max(n, 1)
            name, cost = _entry(category, key)
            with self._lock:
                self._add(name, cost, n)
        except (TypeError, ValueError) as cause:
            self.drop(weight, cause)

    def gauge(self, category: str, key: str, value: float) -> None:
        try:
            name, cost = _entry(category, key)
            if not math.isfinite(value):
                raise ValueError("a gauge must be finite")
            with self._lock:
                self._reserve(0 if name in self._gauges else cost)
                self._gauges[name] = (float(value), self._clock())
        except (TypeError, ValueError, OverflowError) as cause:
            self.drop(1, cause)

    def hold(self, category: str, key: str) -> None:
        try:
            name, cost = _entry(category, key)
            with self._lock:
                self._reserve(0)
                if name not in self._held:
                    if self._held_size + cost > self._limit:
                        raise ValueError("too many keys are held")
                    self._held_size += cost
                self._held[name] = self._held.get(name, 0) + 1
                try:
                    self._add(name, cost, 0)
                except ValueError:
                    self.renew_holds()
        except ValueError as cause:
            self.drop(1, cause)

    def release(self, category: str, key: str) -> None:
        try:
            name, cost = _entry(category, key)
        except ValueError:
            return  # its hold was dropped already
        with self._lock:
            if self._closed or name not in self._held:
                return
            self._held[name] -= 1
            if self._held[name] == 0:
                del self._held[name]
                self._held_size -= cost
                self.count(*name, 0)  # a day may have begun since the last report

    def drop(self, weight: int, cause: object) -> None:
        with self._lock:
            self.dropped += weight
            self.drop_reason = str(cause)

    def renew_holds(self) -> None:
        """Makes the next take report every held key. Repeating a count of 0 is harmless."""
        with self._lock:
            self._held_hour = None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.renew_holds()

    def take(self) -> list[UsageRecord]:
        with self._lock:
            sums, spilled, gauges = self._sums, self._spilled, self._gauges
            self._sums, self._spilled, self._gauges, self._size = {}, [], {}, 0
            minute = int(self._clock() // 60)
            held = list(self._held) if self._held_hour != minute // 60 else []
            self._held_hour = minute // 60
            if self._closed:
                self._held = {}
        for category, key in held:
            sums.setdefault((category, minute), {}).setdefault(key, 0)
        groups = spilled + [(*group, keys) for group, keys in sums.items()]
        records = [record for group in groups for record in count_records(*group, self._labels)]
        records += [gauge_record(*name, *gauge, self._labels) for name, gauge in gauges.items()]
        return records

    def for_child(self) -> "Buffer":
        """Returns the buffer of a forked child, which inherits the holds but not the sums.

        It takes no lock, since the thread that had it may not exist in the child.
        """
        child = Buffer(self._limit, self._clock, self._labels)
        child._held, child._held_size = dict(self._held), self._held_size
        child._closed = self._closed
        return child

    def _add(self, name: Name, cost: int, n: int) -> None:
        category, key = name
        group = (category, int(self._clock() // 60))
        before = self._sums.get(group, {}).get(key)
        fits = before is not None and before + n <= MAX_COUNT
        self._reserve(0 if fits else cost)
        if before is not None and not fits:
            self._spilled.append((*group, {key: before}))
            before = None
        self._sums.setdefault(group, {})[key] = (before or 0) + n

    def _reserve(self, cost: int) -> None:
        if self._closed:
            raise ValueError("the producer is closed")
        if self._size + cost > self._limit:
            raise ValueError("the buffer is full")
        self._size += cost


def _entry(category: str, key: str) -> tuple[Name, int]:
    category = category or DEFAULT_CATEGORY
    return (category, key), checked_size(category, key) + ENTRY_BYTES
