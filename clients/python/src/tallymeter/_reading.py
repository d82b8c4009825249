"""A meter reading, its limits and its Kafka record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation

from ._names import utf8_size
from ._records import rfc3339, to_json

MAX_NAME_BYTES = 256
MAX_FIELDS = 32
MAX_ATTRIBUTE_BYTES = 4096


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One reading of the series named by site, meter and address, of which one must be set.

    time must carry a zone. With erase, the reading empties its slot.
    """

    time: datetime
    site: str = ""
    meter: str = ""
    address: str = ""
    value: Decimal | int | str | None = None
    values: Mapping[str, Decimal | int | str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)
    erase: bool = False


def encode(reading: Reading) -> tuple[bytes, bytes]:
    """Returns the record's key and value, or raises ValueError."""
    series = {"site": reading.site, "meter": reading.meter, "address": reading.address}
    key = "".join(f"{utf8_size(what, s, MAX_NAME_BYTES)}:{s}" for what, s in series.items())
    if not any(series.values()):
        raise ValueError("one of site, meter and address must be set")
    if not isinstance(reading.time, datetime) or reading.time.utcoffset() is None:
        raise ValueError("time must be a datetime with a zone")
    if reading.value is None and not (reading.values or reading.attributes or reading.erase):
        raise ValueError("one of value, values, attributes and erase must be set")
    _check_fields(reading)
    fields = {
        "time": rfc3339(reading.time),
        "value": None if reading.value is None else _decimal("value", reading.value),
        "values": {name: _decimal(f"values[{name!r}]", v) for name, v in reading.values.items()},
        "attributes": dict(reading.attributes),
        "erase": bool(reading.erase),
    }
    return key.encode(), to_json({name: v for name, v in (series | fields).items() if v})


def _check_fields(reading: Reading) -> None:
    for what, names, limit in (
        ("values", reading.values, MAX_NAME_BYTES),
        ("attributes", reading.attributes, MAX_ATTRIBUTE_BYTES),
    ):
        if len(names) > MAX_FIELDS:
            raise ValueError(f"there are more than {MAX_FIELDS} {what}")
        for name in names:
            if utf8_size(f"a name in {what}", name, limit) == 0:
                raise ValueError(f"a name in {what} is empty")
    texts = (text for pair in reading.attributes.items() for text in pair)
    if sum(utf8_size("an attribute", t, MAX_ATTRIBUTE_BYTES) for t in texts) > MAX_ATTRIBUTE_BYTES:
        raise ValueError(f"the attributes are longer than {MAX_ATTRIBUTE_BYTES} bytes in all")


def _decimal(what: str, value: Decimal | int | str) -> str:
    # A context of its own, since the thread's would round to 28 digits.
    exact = Context(prec=38, traps=[Inexact, InvalidOperation])
    try:
        number = exact.normalize(Decimal(str(value)))
        if number.is_zero():
            return "0"
        if number.is_finite() and Decimal("1e-38") <= number.copy_abs() <= Decimal("1e38"):
            return f"{number:f}"
    except DecimalException:
        pass
    raise ValueError(f"{what} must be 0, or a decimal of up to 38 digits from 10^-38 to 10^38")
