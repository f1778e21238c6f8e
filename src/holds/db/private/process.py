"""Child processes that cannot outlive their parent."""

import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from holds.db.private.errors import SetupError

START_SECONDS_MAX = 300.0  # Crash recovery counts as starting.
STOP_SECONDS_MAX = 60.0

# Waits for the end of its input, which comes when the parent dies in any way, then interrupts its group.
WATCHDOG = ("/bin/sh", "-c", "read -r _; kill -s INT 0")


@contextmanager
def supervised(command: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a program that stops on SIGINT, until the block ends or this process dies.

    It gets a process group of its own, so Ctrl-C reaches only the parent, which can then stop its
    servers in order. `options` are those of `subprocess.Popen`.
    """
    options.setdefault("stdin", subprocess.DEVNULL)
    silent = subprocess.DEVNULL
    with subprocess.Popen(
        WATCHDOG, stdin=subprocess.PIPE, stdout=silent, stderr=silent, process_group=0
    ) as watchdog:
        try:
            process = subprocess.Popen(command, process_group=watchdog.pid, **options)
        except OSError as error:
            raise SetupError(
                f"Cannot run {command[0]} ({error.strerror}): install it where every user can run it."
            ) from error
        try:
            yield process
        finally:
            _stop(process)
            watchdog.kill()


def wait_until_ready(
    name: str, process: subprocess.Popen[bytes], ready: Callable[[], bool], log: Path
) -> None:
    """Return once `ready()` is true, or raise with the reason that the server logged."""
    deadline = time.monotonic() + START_SECONDS_MAX
    while not ready():
        if process.poll() is not None:
            raise failure(f"{name} did not start", log)
        if time.monotonic() > deadline:
            raise failure(f"{name} was not ready in {START_SECONDS_MAX:.0f} seconds", log)
        time.sleep(0.01)


def failure(what: str, log: Path) -> SetupError:
    """An error that quotes the most telling line of a log."""
    lines = [" ".join(line.split()) for line in log.read_text(errors="replace").splitlines() if line.strip()]
    errors = [line for line in lines if "FATAL" in line or "error:" in line]
    reason = (errors or lines or ["it gave no reason"])[-1]
    return SetupError(f"{what} ({reason}): see {log}.")


def free_port() -> int:
    """A loopback port that nothing is using at this moment."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.wait(STOP_SECONDS_MAX)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
