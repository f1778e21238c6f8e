"""The code in docs/processors runs."""

import json
import re
import sys
from itertools import permutations
from pathlib import Path
from types import ModuleType

from holds.api.webhooks import run_webhook
from holds.logs import Call, current_call
from holds.node import open_node
from holds.settings import Settings
from holds.simulator import PAYMENTS

from tests.processors.support import CREDENTIALS, Holder
from tests.support import fresh

DOCS = Path(__file__).resolve().parents[2] / "docs" / "processors"


def example(page, language="python"):
    [code] = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return code


def test_the_generic_webhooks_client(api, monkeypatch):
    holder = Holder(api, "generic", token="card_1")
    monkeypatch.setenv("HOLDS_URL", api.url)
    monkeypatch.setenv("HOLDS_GENERIC_SECRET", CREDENTIALS["GENERIC_SECRET"])
    monkeypatch.setenv("no_proxy", "*")
    exec(example("generic.md"), {})
    assert holder.balances == (0, -900)
    assert api.get("/v1/holds/generic:p1").json()["authorized"] == 1000


async def test_the_added_processor(api, monkeypatch):
    monkeypatch.setitem(sys.modules, "acme", acme := ModuleType("acme"))
    exec(example("adding.md"), vars(acme))
    monkeypatch.setattr("holds.node.PROCESSORS", (acme.Acme,))
    settings = Settings(
        api.variables | {"HOLDS_ACME_SECRET": CREDENTIALS["GENERIC_SECRET"], "HOLDS_ACME_LIMIT_MS": "30000"}
    )

    async def send(holder, type, amount):
        fields = {"id": f"{type}_{holder.card}", "type": type, "payment": f"p_{holder.card}"}
        notice = json.loads(example("adding.md", "json")) | fields | {"card": holder.card, "amount": amount}
        body, endpoint = json.dumps(notice).encode(), "authorize" if type == "asked" else "events"
        signed = PAYMENTS["generic"].credentials(settings, body)
        headers = {name.encode(): value.encode() for name, value in signed.items()}
        return json.loads((await run_webhook(node, f"/webhooks/acme/{endpoint}", headers, body)).body)

    current_call.set(Call({}, 0))
    async with open_node(settings) as node:
        assert await send(Holder(api, "acme"), "asked", 10_001) == {"approve": False}
        stranger = Holder(api, "acme")
        stranger.card = fresh("card")
        assert await send(stranger, "asked", 1) == {"approve": False}

        overruled = Holder(api, "acme")
        assert await send(overruled, "asked", 1000) == {"approve": True}
        assert overruled.balances == (1000, 0)
        await send(overruled, "declined", 1000)
        assert overruled.balances == (0, 0)

        for order in permutations([("asked", 1000), ("approved", 1000), ("reversed", 100), ("cleared", 600)]):
            holder = Holder(api, "acme")
            for type, amount in (*order, ("refunded", 50), order[0]):
                await send(holder, type, amount)
            assert holder.balances == (300, -550), order
