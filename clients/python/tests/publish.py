"""Plays a script of calls for the test of all languages, then prints the dropped count.

Usage: publish.py BROKERS USAGE_TOPIC READINGS_TOPIC SCRIPT
"""

import json
import sys
from datetime import datetime
from pathlib import Path

from tallymeter import Producer, Reading


def main(brokers: str, usage: str, readings: str, path: str) -> None:
    script = json.loads(Path(path).read_bytes())
    with Producer(
        brokers,
        service=script["service"],
        env=script["env"],
        usage_topic=usage,
        readings_topic=readings,
        timeout=60,
    ) as producer:
        for call in script["counts"]:
            producer.count(call["category"], call["key"], call["n"])
        for call in script["holds"]:
            producer.hold(call["category"], call["key"])
        for call in script["gauges"]:
            producer.gauge(call["category"], call["key"], call["value"])
        for fields in script["readings"]:
            fields["time"] = datetime.fromisoformat(fields["time"].replace("Z", "+00:00"))
        producer.reading(*(Reading(**fields) for fields in script["readings"]))
    print(producer.dropped)


if __name__ == "__main__":
    main(*sys.argv[1:])
