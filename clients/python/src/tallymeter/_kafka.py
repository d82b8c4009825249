"""One process's idempotent connection to Kafka."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import confluent_kafka

DEFAULTS = {
    "allow.auto.create.topics": False,  # librdkafka turns it on for producers
    "compression.type": "lz4",
    "queue.buffering.max.messages": 0,  # bounded by bytes alone
    "queue.buffering.max.kbytes": 128 * 1024,
    # How long a missing topic is waited for. With the allowed maximum, an hour, it is not at all.
    "topic.metadata.propagation.max.ms": 1_800_000,
}
FIXED = {
    "enable.idempotence": True,
    "acks": "all",
    "partitioner": "murmur2_random",  # Java's; librdkafka's default is CRC32
    # Giving up on a record renumbers the others, after which Kafka cannot spot their repeats.
    "message.timeout.ms": 0,
    "delivery.timeout.ms": 0,
    "delivery.report.only.error": False,
}


class DeliveryError(Exception):
    """Kafka refused a record, or did not confirm it in time, in which case it may yet arrive."""


@dataclass
class Delivery:
    done: bool = False
    error: object = None

    def settle(self, error: object, _message: object = None) -> None:
        self.error = error
        self.done = True


class Kafka:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = {**DEFAULTS, **config, **FIXED}
        self._lock = threading.RLock()
        self._client: confluent_kafka.Producer | None = None

    def client(self) -> confluent_kafka.Producer:
        with self._lock:
            if self._client is None:
                self._client = confluent_kafka.Producer(self._config)
            return self._client

    def send(self, topic: str, key: bytes | None, value: bytes) -> Delivery:
        """Queues a record without waiting. The client stamps it with the present time."""
        delivery = Delivery()
        try:
            self.client().produce(topic, value, key, on_delivery=delivery.settle)
        except BufferError as error:
            delivery.settle(error)
        except confluent_kafka.KafkaException as error:
            delivery.settle(error)
            self._poll(0)
        return delivery

    def wait(self, topic: str, deliveries: Iterable[Delivery], deadline: float) -> None:
        """Waits until Kafka has answered for each delivery, or raises DeliveryError."""
        for delivery in deliveries:
            while not delivery.done:
                # In short steps, since another thread's poll may take our answer.
                self._poll(0.02)
                if not delivery.done and time.monotonic() >= deadline:
                    raise unconfirmed(topic)

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client is not None:
            with contextlib.suppress(confluent_kafka.KafkaException):
                client.purge()  # fails whatever is unanswered
                client.poll(0)

    def _poll(self, seconds: float) -> None:
        try:
            if (client := self._client) is not None:
                client.poll(seconds)
            else:
                time.sleep(seconds)
        except confluent_kafka.KafkaException:
            self.close()  # the error is fatal to this client, so the next send makes another

    def for_child(self) -> "Kafka":
        # Destroying the parent's client would wait for threads that a fork does not copy.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._client))
        return Kafka(self._config)


def unconfirmed(topic: str) -> DeliveryError:
    return DeliveryError(f"Kafka did not confirm in time: is it up, and does {topic!r} exist?")
