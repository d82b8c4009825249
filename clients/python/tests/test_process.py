"""Tests with the real client library, against no broker or the mock broker that it contains."""

import json
import socket
import subprocess
import sys
from collections import Counter
from datetime import datetime, timezone

import confluent_kafka
import pytest

from tallymeter import DeliveryError, Producer, Reading

FORKING_SERVER = """
import ctypes, os, sys, tallymeter
producer = tallymeter.Producer(sys.argv[1], interval=3600, timeout=30)
producer.hold("c", "held")
producer.flush()
producer.count("c", "before")
if {fork}() == 0:
    producer.count("c", "child", 2)
    sys.exit()
producer.release("c", "held")
producer.count("c", "parent", 3)
sys.exit(os.wait()[1])
"""


def test_counting_survives_kafka_being_down_and_close():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        producer = Producer(f"127.0.0.1:{unused.getsockname()[1]}", timeout=0.1)
        producer.count("c", "a", 3)
        with pytest.raises(DeliveryError):
            producer.flush()
        with pytest.raises(DeliveryError, match="meter-readings"):
            producer.reading(Reading(site="s", time=datetime.now(timezone.utc), value=1))
        producer.count("c", "a", 4)
        producer.close()
        producer.count("c", "a", 5)
        producer.close()
        assert producer.dropped == 12


@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"])
def test_each_process_sends_its_own_uses_at_exit(fork):
    cluster = confluent_kafka.Producer({"test.mock.num.brokers": 1})
    metadata = cluster.list_topics("config-usage", timeout=30)
    (broker,) = metadata.brokers.values()
    address = f"{broker.host}:{broker.port}"
    script = FORKING_SERVER.format(fork=fork)
    subprocess.run([sys.executable, "-c", script, address], check=True, timeout=60)

    consumer = confluent_kafka.Consumer({"bootstrap.servers": address, "group.id": "test"})
    partitions = [
        confluent_kafka.TopicPartition("config-usage", partition, 0)
        for partition in metadata.topics["config-usage"].partitions
    ]
    stored = sum(consumer.get_watermark_offsets(p, timeout=30)[1] for p in partitions)
    consumer.assign(partitions)
    counts = [json.loads(m.value())["counts"] for m in consumer.consume(stored, timeout=30)]
    consumer.close()
    assert sum(map(Counter, counts), Counter()) == {"before": 1, "child": 2, "parent": 3}
    assert {"child": 2, "held": 0} in counts
