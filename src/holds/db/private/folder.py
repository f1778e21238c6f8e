"""A server's folder: closed to other users, and used by one server at a time."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from holds.db.private.errors import SetupError

# A server whose parent was just killed needs a moment to shut down.
LOCK_WAIT_SECONDS = 3.0


@contextmanager
def claimed(folder: Path) -> Iterator[int]:
    """Make and lock the folder, and yield the lock's descriptor.

    A server that inherits the descriptor keeps the folder locked for as long as any of its processes
    lives. The kernel then frees the lock, so it is never stale.
    """
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise SetupError(f"Cannot use {folder} ({error.strerror}): choose another data folder.") from error
    try:
        _lock(lock, folder)
        yield lock
    finally:
        os.close(lock)


def write_secret(path: Path, text: str) -> None:
    """Write a file that only its owner can read."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _lock(descriptor: int, folder: Path) -> None:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise SetupError(
                    f"{folder} is in use by another server: stop that one, or choose another data folder."
                ) from None
            time.sleep(0.05)
