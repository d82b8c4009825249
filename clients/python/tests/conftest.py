import json
from collections import Counter
from datetime import datetime, timezone

import confluent_kafka
import pytest

from tallymeter import Producer


class FakeKafka:
    """Stands in for the client: it stores each record at once, and answers as it is told."""

    def __init__(self):
        self.records = []
        self.unanswered = []
        self.silent = False
        self.error = None

    def produce(self, topic, value, key, on_delivery):
        self.records.append((key, value))
        self.unanswered.append(on_delivery)

    def poll(self, timeout):
        while self.unanswered and not self.silent:
            self.unanswered.pop(0)(self.error, None)

    def purge(self):
        pass

    def events(self):
        return [json.loads(value) for _, value in self.records]

    def sums(self):
        sums = Counter()
        for event in self.events():
            sums.update(event.get("counts", {}))
        return dict(sums)


class Clock:
    now = datetime(2026, 3, 8, 10, 0, 30, tzinfo=timezone.utc).timestamp()

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def kafka(monkeypatch):
    fake = FakeKafka()
    monkeypatch.setattr(confluent_kafka, "Producer", lambda config: fake)
    return fake


@pytest.fixture
def start(kafka, clock):
    """Makes producers that send only when flushed, unless they are given an interval."""
    producers = []

    def start(**settings):
        settings = {"interval": 3600, "timeout": 0.05} | settings
        producers.append(Producer("127.0.0.1:1", _clock=clock, **settings))
        return producers[-1]

    yield start
    for producer in producers:
        producer.close()
