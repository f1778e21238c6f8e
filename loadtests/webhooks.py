"""A processor's real-time requests, signed beforehand so that the generator does not slow the run."""

import random

from holds.simulator import PAYMENTS, Action, Shop, Step

from loadtests import database, wrk
from loadtests.scenarios import Load
from loadtests.systems import Holds

PER_SECOND_MAX = 12_000  # Raise this if a run says that the recorded requests have run out.
MERCHANTS = 1_000

_OPENED = "SELECT count(*) FROM reservation WHERE id > {} AND status = 'open'"


def send(load: Load, holds: Holds, card_prefix: str, seconds: int) -> wrk.Sample:
    path = holds.folder / "recorded"
    with path.open("wb") as file:
        file.writelines(_request(load, holds, card_prefix) for _ in range(PER_SECOND_MAX * seconds))
    last_id = database.value(holds.database_url, "SELECT coalesce(max(id), 0) FROM reservation")
    sample = wrk.send(load, holds.url, "", str(path), seconds)
    # Some processors take a decline as a 200.
    if (opened := database.value(holds.database_url, _OPENED.format(last_id))) < sample.commands:
        raise wrk.BenchmarkError(f"{sample.commands} requests were answered, and {opened} holds opened.")
    return sample


def _request(load: Load, holds: Holds, card_prefix: str) -> bytes:
    assert load.processor
    card, shop = (
        f"{card_prefix}{random.randrange(load.cards)}",
        Shop(f"merchant_{random.randrange(MERCHANTS)}"),
    )
    payment = PAYMENTS[load.processor](holds.settings, card, shop=shop)
    (question,) = payment.deliveries([Step(Action.ASK, random.randint(100, 10_000))])
    headers = question.headers | {"host": "holds", "content-length": str(len(question.body))}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {question.path} HTTP/1.1\r\n{head}\r\n".encode() + question.body + b"\0"
