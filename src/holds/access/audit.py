"""Writes the audit log.

`AuditLog.record` returns at once, and its entries go to the database together a moment later. `write`
puts an entry in the caller's transaction instead, so that it commits with the change that it describes.
"""

import asyncio
import logging
import os
import socket
from datetime import UTC, datetime
from time import monotonic

import msgspec

from holds.card_data import without_card_data
from holds.card_numbers import mask_card_numbers
from holds.db.connections import OUTAGES, SERVICE, Connection, Pool, connect
from holds.outcomes import Code, Refusal
from holds.redaction import hide_api_keys

log = logging.getLogger(__name__)

FLUSH_INTERVAL_S = 0.25
FLUSH_TIMEOUT_S = 5.0
WAITING_ENTRIES_MAX = 20_000
SUBJECT_LENGTH_MAX = 512
FAILURE_WINDOW_S = 60.0
FAILURES_PER_WINDOW_MAX = 60  # The rest are only counted.
FAILURES_PER_ADDRESS_MAX = 10  # So that one noisy caller does not hide the others.

_APPEND = "SELECT append_audit($1)"
# Reads go on while the standby is away, so their entries must not wait for it.
_FLUSHING = SERVICE | {"synchronous_commit": "local"}

Entry = tuple[datetime, str | None, str, str | None, str | None, str | None]


def _entry(actor: str | None, action: str, subject: str | None, address: str | None, detail: object) -> Entry:
    if subject is not None:
        subject = mask_card_numbers(hide_api_keys(subject))[:SUBJECT_LENGTH_MAX].replace("\0", "\ufffd")
        subject = subject.encode(errors="replace").decode()
    json = msgspec.json.encode(without_card_data(msgspec.to_builtins(detail))).decode() if detail else None
    return datetime.now(UTC), actor, action, subject, address, json and hide_api_keys(json)


def process_name() -> str:
    return f"{socket.gethostname()}/{os.getpid()}"


async def write(
    connection: Connection, actor: str, action: str, subject: str | None = None, **detail: object
) -> None:
    await connection.execute(_APPEND, [_entry(actor, action, subject, None, detail)])


async def write_now(url: str, actor: str, action: str, subject: str, **detail: object) -> None:
    """For a process that has no AuditLog."""
    connection = await connect(url, _FLUSHING)
    try:
        await write(connection, actor, action, subject, **detail)
    finally:
        connection.terminate()


class AuditLog:
    def __init__(self, url: str) -> None:
        self._pool = Pool(url, _FLUSHING, 1)
        self._waiting: list[Entry] = []
        self._failures: list[str | None] = []  # The address of each that this window has recorded.
        self._failures_unlisted = 0
        self._window_began = monotonic()
        self._closing = asyncio.Event()

    async def __aenter__(self) -> "AuditLog":
        self._flusher = asyncio.create_task(self._keep_flushing())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        await self._flusher
        self._pool.close()
        if self._waiting:
            log.error("%d entries could not be written to the audit log", len(self._waiting))

    def record(
        self,
        actor: str,
        action: str,
        subject: str | None = None,
        *,
        address: str | None = None,
        **detail: object,
    ) -> None:
        """Call it before giving access: it refuses if the log has fallen too far behind."""
        if len(self._waiting) >= WAITING_ENTRIES_MAX:
            raise Refusal(Code.UNAVAILABLE, "The audit log cannot be written.")
        self._waiting.append(_entry(actor, action, subject, address, detail))

    def record_failure(
        self, action: str, subject: str | None, address: str | None, actor: str | None = None
    ) -> None:
        """For what anyone can cause, such as a failed log-in. A flood is counted instead of listed."""
        if (
            len(self._failures) < FAILURES_PER_WINDOW_MAX
            and self._failures.count(address) < FAILURES_PER_ADDRESS_MAX
            and len(self._waiting) < WAITING_ENTRIES_MAX
        ):
            self._failures.append(address)
            self._waiting.append(_entry(actor, action, subject, address, None))
        else:
            self._failures_unlisted += 1

    async def _keep_flushing(self) -> None:
        closed = asyncio.create_task(self._closing.wait())
        last = False
        while not last:
            last = bool((await asyncio.wait([closed], timeout=FLUSH_INTERVAL_S))[0])
            if last or monotonic() - self._window_began > FAILURE_WINDOW_S:
                self._end_window()
            await self.flush()

    def _end_window(self) -> None:
        if self._failures_unlisted:
            detail = {"count": self._failures_unlisted}
            self._waiting.append(_entry(None, "failures.unlisted", None, None, detail))
        self._failures, self._failures_unlisted, self._window_began = [], 0, monotonic()

    async def flush(self) -> None:
        """Entries stay until the database confirms them, so a lost reply can repeat some."""
        if not self._waiting:
            return
        try:
            # The pool's one connection makes flushes take turns.
            async with asyncio.timeout(FLUSH_TIMEOUT_S), self._pool.acquire() as connection:
                entries = self._waiting[:]
                await connection.execute(_APPEND, entries)
                del self._waiting[: len(entries)]
        except OUTAGES:
            return
        except Exception:
            log.exception("The audit log could not be written")
