"""Authorisations at a fixed arrival rate. Each is timed from when it was due, so a stall counts in full."""

import asyncio
import random
import time
import uuid
from collections import deque
from collections.abc import Callable
from statistics import quantiles
from typing import cast
from urllib.parse import urlsplit

import httptools  # type: ignore[import-untyped]

from loadtests.scenarios import CARDS
from loadtests.systems import API_KEY
from loadtests.wrk import BenchmarkError, Sample

CONNECTIONS = 512
TICK_S = 0.001

_REQUEST = "POST /v1/holds HTTP/1.1\r\nHost: holds\r\nAuthorization: Bearer {}\r\nIdempotency-Key: {}\r\n"
_BODY = '{{"card":"{}{}","amount":500,"currency":"USD","merchant":{{"id":"merchant_1","mcc":"5411"}}}}'


class _Caller(asyncio.Protocol):
    def __init__(self, idle: deque["_Caller"], answers: list[tuple[int, float]]) -> None:
        self._idle, self._answers = idle, answers
        self._parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._idle.append(self)

    def authorize(self, prefix: str, due: float) -> None:
        self._due, body = due, _BODY.format(prefix, random.randrange(CARDS))
        head = _REQUEST.format(API_KEY, uuid.uuid4())
        self.transport.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self._answers.append((self._parser.get_status_code(), time.perf_counter() - self._due))
        self._idle.append(self)


async def send(url: str, card_prefix: str, per_second: float, work: Callable[[], object]) -> Sample:
    """For as long as `work` takes, in a thread of its own."""
    address, idle, answers = urlsplit(url), deque[_Caller](), list[tuple[int, float]]()
    for _ in range(CONNECTIONS):
        await asyncio.get_running_loop().create_connection(
            lambda: _Caller(idle, answers), address.hostname or "", address.port or 80
        )
    start, sent = time.perf_counter(), 0
    working = asyncio.create_task(asyncio.to_thread(work))
    while not working.done():
        while idle and (due := start + sent / per_second) <= time.perf_counter():
            idle.pop().authorize(card_prefix, due)
            sent += 1
        await asyncio.sleep(TICK_S)
    seconds = time.perf_counter() - start
    await working
    async with asyncio.timeout(30):
        while len(answers) < sent:
            await asyncio.sleep(TICK_S)
    for caller in idle:
        caller.transport.close()
    if wrong := [status for status, _ in answers if status != 201]:
        raise BenchmarkError(f"{len(wrong)} unexpected answers. The first was a {wrong[0]}.")
    percentiles = quantiles((latency * 1e3 for _, latency in answers), n=100)
    return Sample(sent, sent / seconds, percentiles[49], percentiles[98])
