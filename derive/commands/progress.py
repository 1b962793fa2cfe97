"""A sign of life during slow work."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 1.5  # seconds before the first line
_INTERVAL = 5.0


@contextmanager
def working_on(task: str) -> Iterator[None]:
    done, start = threading.Event(), time.monotonic()

    def report() -> None:
        delay = _PATIENCE
        while not done.wait(delay):
            print(f"derive: {task} ({time.monotonic() - start:.0f} s)", file=sys.stderr, flush=True)
            delay = _INTERVAL

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()
