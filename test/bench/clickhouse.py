"""Runs ClickHouse inside this process, with its data in the folder that the argument names.

Each line of the input is a statement. Each line of the output is JSON with the
statement's result as CSV, and the milliseconds that ClickHouse took to give it.
"""

import json
import sys
import time

from chdb import session  # type: ignore[import-not-found, import-untyped, unused-ignore]


def main() -> None:
    database = session.Session(sys.argv[1])
    for statement in sys.stdin:
        began = time.perf_counter()
        result: bytes = database.query(statement, "CSV").bytes()
        millis = (time.perf_counter() - began) * 1000
        print(json.dumps({"millis": millis, "csv": result.decode()}), flush=True)
    database.close()


if __name__ == "__main__":
    main()
