from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest

from tallymeter import DeliveryError, Reading

TIME = datetime(2026, 3, 8, tzinfo=timezone(timedelta(hours=8)))
GOOD = {"site": "S1", "meter": "M1", "address": "310115", "time": TIME, "value": 0}


def test_a_reading_is_exact_and_keyed_by_series(start, kafka):
    digits = "1234567890123456789.0123456789012345678"
    start().reading(
        Reading(**GOOD),
        Reading(meter="表😀", time=TIME, values={"a": Decimal(digits), "b": "1e-38", "c": 10**38}),
    )
    assert [key.decode() for key, _ in kafka.records] == ["2:S12:M16:310115", "0:7:表😀0:"]
    first, second = kafka.events()
    assert (first["time"], first["value"]) == ("2026-03-07T16:00:00.000+00:00", "0")
    assert second["values"] == {"a": digits, "b": "0." + "0" * 37 + "1", "c": "1" + "0" * 38}


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"value": v}, "38 digits") for v in ("NaN", "1,5", "1" * 39, "1e-39", "2e38", "1e-9999999")]
    + [
        ({"site": "", "meter": "", "address": ""}, "one of site"),
        ({"site": "字" * 86}, "site is longer"),
        ({"address": 310115}, "address must be a str"),
        ({"time": TIME.replace(tzinfo=None)}, "zone"),
        ({"value": None}, "one of value"),
        ({"values": {str(i): 1 for i in range(33)}}, "32 values"),
        ({"attributes": {"a": "x" * 4096}}, "4096 bytes"),
    ],
)
def test_a_bad_reading_stops_the_whole_call(start, kafka, change, cause):
    with pytest.raises(ValueError, match=f"reading 2: .*{cause}"):
        start().reading(Reading(**GOOD), Reading(**GOOD | change))
    assert kafka.records == []


def test_a_refusal_reaches_the_caller(start, kafka):
    kafka.error = "not allowed"
    with pytest.raises(DeliveryError, match="not allowed"):
        start().reading(Reading(**GOOD))
