"""Five times the load that the service can carry: `./run bench overload`."""

import asyncio
import json
import time
import uuid
from collections import Counter
from urllib.parse import urlsplit

import click
import msgspec
import psutil
import uvloop

from loadtests import paced, wrk
from loadtests.runner import SHARED_CARDS
from loadtests.scenarios import BATCHES, CARDS
from loadtests.stack import POSITIVE, ledger
from loadtests.systems import API_KEY

EXCESS = 5
SINGLES_PER_SECOND = 100

_HEAD = "POST /v1/batch HTTP/1.1\r\nHost: holds\r\nAuthorization: Bearer {}\r\nConnection: close\r\n"


@click.command(context_settings={"show_default": True})
@click.option("--seconds", type=POSITIVE, default=30, help="The length of the flood.")
def main(seconds: int) -> None:
    """Flood /v1/batch at a fixed rate. Print what is shed, the memory, and how single requests fare."""
    with ledger() as holds, holds.serving():
        holds.add_cards(SHARED_CARDS, CARDS)
        offered = EXCESS * wrk.send(BATCHES, holds.url, API_KEY, SHARED_CARDS, 5).per_second
        [server] = (each for each in psutil.Process().children() if "serve" in each.cmdline())
        tally = Counter[str]()

        def flood() -> None:
            uvloop.run(_flood(holds.url, offered / BATCHES.commands, seconds, server, tally))

        during = uvloop.run(paced.send(holds.url, SHARED_CARDS, SINGLES_PER_SECOND, flood))
        after = uvloop.run(paced.send(holds.url, SHARED_CARDS, SINGLES_PER_SECOND, lambda: time.sleep(2)))
        holds.run("verify")
    lasted_s = during.commands / during.per_second
    figures = {
        "offered_per_second": round(offered),
        "done_per_second": round(tally["done"] / lasted_s),
        "shed_percent": round(100 * (1 - tally["done"] / tally["sent"])),
        "peak_mb": tally["peak_bytes"] // 10**6,
        "drained_after_s": round(lasted_s - seconds, 1),
        "singles_during": {"median_ms": round(during.median_ms, 1), "p99_ms": round(during.p99_ms, 1)},
        "singles_after": {"median_ms": round(after.median_ms, 1), "p99_ms": round(after.p99_ms, 1)},
    }
    click.echo(json.dumps(figures, indent=2))


async def _flood(url: str, rate: float, seconds: int, server: psutil.Process, tally: Counter[str]) -> None:
    bodies = [_body(first) for first in range(0, CARDS, BATCHES.commands)]
    start = time.monotonic()
    async with asyncio.TaskGroup() as requests:
        for number in range(int(rate * seconds)):
            await asyncio.sleep(start + number / rate - time.monotonic())
            body = bodies[number % len(bodies)].replace(b"KEY", uuid.uuid4().hex.encode())
            requests.create_task(_post(url, body, tally))
            tally["peak_bytes"] = max(tally["peak_bytes"], server.memory_info().rss)


def _body(first_card: int) -> bytes:
    commands = [
        {"op": "authorize", "key": f"KEY-{n}", "card": f"{SHARED_CARDS}{n}", "amount": 500, "currency": "USD"}
        for n in range(first_card, first_card + BATCHES.commands)
    ]
    return msgspec.json.encode({"commands": commands})


async def _post(url: str, body: bytes, tally: Counter[str]) -> None:
    tally["sent"] += BATCHES.commands
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    writer.write(f"{_HEAD.format(API_KEY)}Content-Length: {len(body)}\r\n\r\n".encode() + body)
    try:
        answer = await reader.read()
    except ConnectionError:  # It was refused before all of it had been read.
        return
    finally:
        writer.close()
    if not answer.startswith((b"HTTP/1.1 200", b"HTTP/1.1 503")):
        raise wrk.BenchmarkError(f"An unexpected answer: {answer[:400]!r}")
    tally["done"] += answer.count(b'"status":201')


if __name__ == "__main__":
    main(prog_name="./run bench overload")
