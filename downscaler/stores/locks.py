"""Locks that a dead job cannot keep."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

HEARTBEAT = 5.0  # seconds between a lease's renewals
_MISSED_BEATS = 12  # after which its holder counts as dead


@contextmanager
def file_lock(path: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """The operating system releases it when its holder dies."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lease(fs: Any, path: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """On an object store: an object that is created only if absent, and rewritten while held.

    A waiter takes over when the content stops changing, so no two clocks need agree.
    """
    seen, since = None, time.monotonic()
    while not _create(fs, path):
        with suppress(FileNotFoundError):
            content = fs.cat_file(path)
            if seen is None:
                on_wait()
            if content != seen:
                seen, since = content, time.monotonic()
            elif time.monotonic() - since > _MISSED_BEATS * HEARTBEAT:
                # Of several waiters, only the one that creates this marker removes the lease.
                if _create(fs, f"{path}.ended-{content.decode()}"):
                    fs.rm_file(path)
                since = time.monotonic()
            time.sleep(HEARTBEAT / 10)
    released = threading.Event()

    def renew() -> None:
        while not released.wait(HEARTBEAT):
            with suppress(OSError):
                fs.pipe_file(path, uuid.uuid4().hex.encode())

    heart = threading.Thread(target=renew, daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        with suppress(OSError):
            fs.rm_file(path)


def _create(fs: Any, path: str) -> bool:
    try:
        fs.pipe_file(path, uuid.uuid4().hex.encode(), mode="create")
    except FileExistsError:
        return False
    return True
