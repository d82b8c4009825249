"""Publishes usage counts and meter readings to Tallymeter's Kafka topics."""

from ._kafka import DeliveryError
from ._producer import Producer
from ._reading import Reading

__all__ = ["DeliveryError", "Producer", "Reading"]
