import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from tallymeter import DeliveryError


def test_uses_are_summed_by_category_key_and_minute(start, kafka, clock):
    with start() as producer:
        producer.count("", "a")
        producer.count("config", "a", 2)
        producer.count("接口", "a", 5)
        producer.gauge("SYS", "mem", 1)
        clock.now += 30.25
        producer.count("config", "a", 7)
        producer.gauge("SYS", "mem", 3817865216)
    assert kafka.events() == [
        {"category": "config", "time": "2026-03-08T10:00:00.000+00:00", "counts": {"a": 3}},
        {"category": "接口", "time": "2026-03-08T10:00:00.000+00:00", "counts": {"a": 5}},
        {"category": "config", "time": "2026-03-08T10:01:00.000+00:00", "counts": {"a": 7}},
        {"category": "SYS", "time": "2026-03-08T10:01:00.250+00:00", "gauges": {"mem": 3817865216}},
    ]


def test_a_record_without_a_service_has_no_further_field(start, kafka):
    with start(service="", env=None) as producer:
        producer.count("c", "a")
    record = b'{"category":"c","time":"2026-03-08T10:00:00.000+00:00","counts":{"a":1}}'
    assert kafka.records == [(None, record)]


def test_an_idle_service_names_itself_in_each_report_of_its_holds(start, kafka, clock):
    producer = start(service="结算", env="prod")
    producer.hold("config", "k")
    for _ in range(5):
        producer.flush()
        clock.now += 86400
    reports = [(e["time"][:10], e["counts"], e["service"], e["env"]) for e in kafka.events()]
    assert reports == [(f"2026-03-{day:02}", {"k": 0}, "结算", "prod") for day in range(8, 13)]


@pytest.mark.parametrize("setting", ["service", "env"])
@pytest.mark.parametrize("name", ["x" * 257, "字" * 86, "\ud83d", 7, 0, b"x"], ids=range(6))
def test_a_name_that_the_consumer_would_ignore_is_refused(start, setting, name):
    with pytest.raises(ValueError, match=setting):
        start(**{setting: name})
    start(**{setting: "x" * 256})


@pytest.mark.parametrize(
    "call",
    [("c", key, 1) for key in ("", None, b"k", "\ud83d", "字" * 342)]
    + [(category, "k", 1) for category in ("a:b", "a b", "x" * 65, "½", 7)]
    + [("c", "k", n) for n in (-1, 10**12 + 1, 1.5, None)],
    ids=lambda call: ascii(call)[:40],
)
def test_a_bad_use_is_dropped_alone(start, kafka, call):
    with start() as producer:
        producer.count(*call)
        producer.count("c", "good")
    assert (kafka.sums(), producer.dropped) == ({"good": 1}, 1)


def test_bad_gauges_and_holds_are_dropped(start, kafka):
    with start() as producer:
        for value in (float("nan"), float("inf"), "1", 10**400):
            producer.gauge("c", "k", value)
        producer.hold("c", "")
        producer.release("c", "")
        producer.release("c", "never held")
    assert (kafka.records, producer.dropped) == ([], 5)


def test_records_stay_within_the_limits(start, kafka):
    want = {str(i): 1 for i in range(25_000)} | {f"{i:\x01>1024}": 1 for i in range(400)}
    with start() as producer:
        for key in want:
            producer.count("c", key)
        for _ in range(3):
            producer.count("c", "huge", 10**12)
    assert kafka.sums() == want | {"huge": 3 * 10**12}
    assert max(len(value) for _, value in kafka.records) < 1_000_000
    assert max(len(event["counts"]) for event in kafka.events()) == 10_000
    assert max(max(event["counts"].values()) for event in kafka.events()) == 10**12


def test_a_full_buffer_drops_new_keys_but_no_hold(start, kafka):
    producer = start(buffer_bytes=2 * 130)
    producer.flush()
    for key, n in (("a", 1), ("b", 1), ("c", 5), ("a", 1)):
        producer.count("c", key, n)
    producer.hold("c", "h")
    producer.flush()
    assert (kafka.sums(), producer.dropped) == ({"a": 2, "b": 1, "h": 0}, 5)


def test_a_key_held_for_60_days_is_reported_on_each(start, kafka, clock):
    producer, began = start(), clock.now
    producer.hold("config", "k")
    producer.hold("config", "k")
    producer.release("config", "k")
    while clock.now < began + 60 * 86400:
        producer.flush()
        clock.now += 20 * 60
    producer.release("config", "k")
    producer.flush()
    times = [datetime.fromisoformat(event["time"]) for event in kafka.events()]
    assert kafka.sums() == {"k": 0}
    assert len(times) <= 60 * 24 + 2
    for hours in (-12, 0, 5.75, 14):
        zone = timezone(timedelta(hours=hours))
        first = datetime.fromtimestamp(began, zone).date()
        want = {first + timedelta(days=i) for i in range(61)}
        assert {moment.astimezone(zone).date() for moment in times} == want

    clock.now += 86400
    producer.close()
    assert len(kafka.records) == len(times)


def test_a_late_answer_is_awaited_and_nothing_sent_twice(start, kafka):
    producer = start()
    kafka.silent = True
    for _ in range(3):
        producer.count("c", "a")
        with pytest.raises(DeliveryError, match="config-usage"):
            producer.flush()
    assert len(kafka.records) == 1
    kafka.silent = False
    producer.flush()
    assert (kafka.sums(), producer.dropped) == ({"a": 3}, 0)


def test_a_failed_record_is_dropped_and_only_holds_are_repeated(start, kafka):
    producer = start()
    producer.count("c", "a", 4)
    producer.hold("c", "h")
    kafka.error = "no way"
    with pytest.raises(DeliveryError, match="no way"):
        producer.flush()
    kafka.error = None
    producer.flush()
    assert [event["counts"] for event in kafka.events()] == [{"a": 4, "h": 0}, {"h": 0}]
    assert producer.dropped == 5


def test_threads_count_while_the_background_sends(start, kafka):
    producer = start(interval=0.001)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(lambda: [producer.count("c", "a") for _ in range(5000)])
    deadline = time.monotonic() + 30
    while kafka.sums() != {"a": 20_000}:
        assert time.monotonic() < deadline, kafka.sums()
        time.sleep(0.01)
