"""Spells sums and gauges as JSON records that stay within the consumer's limits."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from typing import NamedTuple

MAX_KEYS = 10_000
# Under the consumer's 1 MiB, and the 1,000,000 bytes that Kafka's clients allow by default.
MAX_BYTES = 900_000


class UsageRecord(NamedTuple):
    value: bytes
    weight: int  # what losing the record adds to the dropped count


def to_json(fields: Mapping[str, object]) -> bytes:
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()


def rfc3339(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).isoformat(timespec="milliseconds")


def _event(category: str, seconds: float, **fields: object) -> bytes:
    moment = datetime.fromtimestamp(seconds, timezone.utc)
    return to_json({"category": category, "time": rfc3339(moment), **fields})


def gauge_record(
    category: str, key: str, value: float, seconds: float, labels: Mapping[str, str]
) -> UsageRecord:
    return UsageRecord(_event(category, seconds, gauges={key: value}, **labels), 1)


def count_records(
    category: str, minute: int, sums: Mapping[str, int], labels: Mapping[str, str]
) -> Iterator[UsageRecord]:
    for page in _pages(sums):
        weight = sum(max(n, 1) for n in page.values())
        yield UsageRecord(_event(category, minute * 60, counts=page, **labels), weight)


def _pages(sums: Mapping[str, int]) -> Iterator[dict[str, int]]:
    page: dict[str, int] = {}
    size = 0
    for key, n in sums.items():
        most = 6 * len(key) + 20  # with every character escaped, and the longest count
        if len(page) == MAX_KEYS or size + most > MAX_BYTES:
            yield page
            page, size = {}, 0
        page[key] = n
        size += most
    if page:
        yield page
