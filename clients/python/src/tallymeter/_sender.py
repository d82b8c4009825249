"""Moves one process's buffer to Kafka, one round of records at a time."""

import contextlib
import logging
import threading
import time

from ._buffer import Buffer
from ._kafka import Delivery, DeliveryError, Kafka, unconfirmed

log = logging.getLogger("tallymeter")


class Sender:
    """Hands each record to the client once. Only the client may retry: Kafka spots its repeats.

    While a round is unanswered no other starts, so an outage fills only the bounded buffer.
    """

    def __init__(self, buffer: Buffer, kafka: Kafka, topic: str, interval: float) -> None:
        self.buffer = buffer
        self.kafka = kafka
        self.closed = threading.Event()
        self._topic = topic
        self._interval = interval
        self._turn = threading.Lock()
        self._round: list[tuple[Delivery, int]] = []
        self._logged = 0

    def start(self) -> None:
        if not self.closed.is_set():
            threading.Thread(target=self._run, name="tallymeter", daemon=True).start()

    def flush(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        if not self._turn.acquire(timeout=timeout):
            raise unconfirmed(self._topic)
        try:
            earlier = self._finish_round(deadline)
            self._round = [
                (self.kafka.send(self._topic, None, record.value), record.weight)
                for record in self.buffer.take()
            ]
            refusal = self._finish_round(deadline) or earlier
        finally:
            self._turn.release()
        if refusal is not None:
            raise DeliveryError(f"Kafka refused uses for {self._topic!r}: {refusal}")

    def close(self, timeout: float) -> None:
        if self.closed.is_set():
            return
        self.closed.set()
        self.buffer.close()
        with contextlib.suppress(DeliveryError):
            self.flush(timeout)
        # Not for ever: a signal handler may be closing on top of this thread's own flush.
        if self._turn.acquire(timeout=1):
            lost = sum(weight for sent, weight in self._round if not sent.done or sent.error)
            lost += sum(record.weight for record in self.buffer.take())
            self._round = []
            self._turn.release()
            if lost:
                self.buffer.drop(lost, unconfirmed(self._topic))
        self.kafka.close()
        self._log_drops()

    def for_child(self) -> "Sender":
        child = Sender(self.buffer.for_child(), self.kafka.for_child(), self._topic, self._interval)
        if self.closed.is_set():
            child.closed.set()
        return child

    def _run(self) -> None:
        while not self.closed.wait(self._interval):
            # A short wait leaves the turn to flush and close; the next tick takes up the round.
            with contextlib.suppress(DeliveryError):
                self.flush(0.2)
            self._log_drops()

    def _finish_round(self, deadline: float) -> object:
        """Waits for the round's answers, and returns a refusal if there was one."""
        self.kafka.wait(self._topic, (sent for sent, _ in self._round), deadline)
        refusal = None
        for sent, weight in self._round:
            if sent.error is not None:
                refusal = sent.error
                self.buffer.drop(weight, refusal)
                self.buffer.renew_holds()
        self._round = []
        return refusal

    def _log_drops(self) -> None:
        dropped = self.buffer.dropped
        if dropped > self._logged:
            self._logged = dropped
            log.warning("%d uses dropped so far; last cause: %s", dropped, self.buffer.drop_reason)
