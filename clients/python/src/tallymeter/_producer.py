"""The public producer, and its life across fork and exit."""

import atexit
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._buffer import Buffer
from ._kafka import DeliveryError, Kafka
from ._names import checked_labels
from ._reading import Reading, encode
from ._sender import Sender


class Producer:
    """Publishes uses and readings. Share one among threads; it may be made before a fork.

    count, gauge, hold and release never wait for Kafka and never raise: see dropped.
    An empty category means "config".
    """

    def __init__(
        self,
        brokers: str | Sequence[str],
        *,
        service: str | None = None,
        env: str | None = None,
        usage_topic: str = "config-usage",
        readings_topic: str = "meter-readings",
        interval: float = 5,
        timeout: float = 10,
        buffer_bytes: int = 16 << 20,
        kafka: Mapping[str, Any] | None = None,
        _clock: Callable[[], float] = time.time,
    ) -> None:
        """Works while Kafka is down, and raises only for a wrong setting.

        service names the program that uses the keys, and env its environment, each in at most
        256 bytes. Give all instances of a program the same service.

        Uses are sent every interval seconds. reading, flush and close wait for up to timeout
        seconds. kafka holds further librdkafka settings, such as those for TLS and SASL.
        """
        if not brokers or not usage_topic or not readings_topic:
            raise ValueError("brokers and topics must not be empty")
        if min(interval, timeout, buffer_bytes) <= 0:
            raise ValueError("interval, timeout and buffer_bytes must be above 0")
        if kafka and "transactional.id" in kafka:
            raise ValueError("transactional.id is not supported")
        buffer = Buffer(buffer_bytes, _clock, checked_labels(service=service, env=env))
        servers = brokers if isinstance(brokers, str) else ",".join(brokers)
        connection = Kafka({**(kafka or {}), "bootstrap.servers": servers})
        connection.client()  # so that a wrong setting is raised here
        self._readings_topic = readings_topic
        self._timeout = timeout
        self._latest = Sender(buffer, connection, usage_topic, interval)
        self._senders = {os.getpid(): self._latest}
        self._latest.start()
        _open.add(self)

    def count(self, category: str, key: str, n: int = 1) -> None:
        """Adds n uses of key, from 0 to 10^12, to the present minute."""
        self._sender().buffer.count(category, key, n)

    def gauge(self, category: str, key: str, value: float) -> None:
        """Sets a gauge. Only its last value in each interval is sent."""
        self._sender().buffer.gauge(category, key, value)

    def hold(self, category: str, key: str) -> None:
        """Reports key as in use, now and every hour, until each hold has had its release."""
        self._sender().buffer.hold(category, key)

    def release(self, category: str, key: str) -> None:
        """Ends one hold of key. Without one, it does nothing."""
        self._sender().buffer.release(category, key)

    def reading(self, *readings: Reading) -> None:
        """Sends readings and waits until Kafka has them all.

        After a ValueError none was sent. After a DeliveryError some may have been; sending
        them again is safe, because a reading overwrites its slot.
        """
        records = []
        for index, reading in enumerate(readings):
            try:
                records.append(encode(reading))
            except ValueError as cause:
                raise ValueError(f"reading {index + 1}: {cause}") from None
        sender = self._sender()
        if sender.closed.is_set():
            raise DeliveryError("the producer is closed")
        deliveries = [sender.kafka.send(self._readings_topic, *record) for record in records]
        sender.kafka.wait(self._readings_topic, deliveries, time.monotonic() + self._timeout)
        for delivery in deliveries:
            if delivery.error is not None:
                raise DeliveryError(
                    f"Kafka refused a reading for {self._readings_topic!r}: {delivery.error}"
                )

    def flush(self) -> None:
        """Waits until every use so far is in Kafka or in dropped, or raises DeliveryError.

        What timed out is still on its way: do not count it again.
        """
        self._sender().flush(self._timeout)

    def close(self) -> None:
        """Flushes, and counts what Kafka has not confirmed as dropped. Also runs at exit."""
        self._sender().close(self._timeout)
        _open.discard(self)

    @property
    def dropped(self) -> int:
        """This process's uses that were invalid, found no room, or were never confirmed.

        A gauge, a report of a hold and a count out of range each add 1.
        """
        return self._sender().buffer.dropped

    def __enter__(self) -> "Producer":  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _sender(self) -> Sender:
        # By process ID, because servers that fork in C, such as uWSGI, skip Python's fork hooks.
        pid = os.getpid()
        if pid not in self._senders:
            child = self._latest.for_child()
            if self._senders.setdefault(pid, child) is child:
                self._latest = child
                child.start()
        return self._senders[pid]


_open: set[Producer] = set()


@atexit.register
def _close_all() -> None:
    for producer in list(_open):
        producer.close()


def _resume_in_child() -> None:
    # A child that never counts must still report the keys that it holds.
    for producer in list(_open):
        producer._sender()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)
