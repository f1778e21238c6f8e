"""The scenarios, and the accounts, cards and merchants that each begins with."""

from itertools import batched
from typing import Any

import httpx
from msgspec import Struct

CURRENCY = "EUR"
FEE = 10  # On each capture, for merchants that are settled.
PLENTY = 10**10


class LoadError(Exception):
    """A run could not be made."""


class Scenario(Struct, frozen=True):
    title: str
    users: tuple[str, ...]  # Classes of the locustfile.
    accounts: int | None = None  # None is as many as --cards says.
    merchants: int = 50
    funds: int = PLENTY
    settles: bool = False


SCENARIOS = {
    "day": Scenario(
        "A day over many cards, a few of them much busier than the rest", ("Shopper",), funds=50_000
    ),
    "hot-account": Scenario("Everyone spends from one account", ("Shopper",), accounts=1),
    "hot-merchant": Scenario("Everyone pays one merchant", ("Shopper",), merchants=1),
    "last-dollar": Scenario(
        "Many spenders race for the last of the money", ("Scraper",), accounts=1, funds=100
    ),
    "duplicates": Scenario("Every request is sent several times at once", ("Repeater",), accounts=10),
    "races": Scenario("Capture against void against expiry", ("Racer",), accounts=10),
    "transfers": Scenario(
        "Opposing transfers between a few accounts", ("Transferrer",), accounts=3, funds=2_000
    ),
    "webhooks": Scenario("Each processor's signed webhooks", ("Processor",)),
    "settlement": Scenario(
        "Settlement runs during peak traffic", ("Shopper", "Settler"), merchants=20, settles=True
    ),
}


class Cast(Struct, frozen=True):
    """The names in one run of one scenario. Nothing else in the ledger has its prefix."""

    prefix: str
    accounts: int
    merchants: int

    def account(self, number: int) -> str:
        return f"{self.prefix}_account{number}"

    def card(self, number: int) -> str:
        return f"{self.prefix}_card{number}"

    def merchant(self, number: int) -> str:
        return f"{self.prefix}_merchant{number}"


def seed(client: httpx.Client, scenario: Scenario, cast: Cast) -> None:
    terms: dict[str, Any] = {}
    if scenario.settles:
        bank = {
            "id": "load_bank",
            "currency": CURRENCY,
            "name": "Load test",
            "iban": "DE02120300000000202051",
        }
        expect(client.post("/v1/bank-accounts", json=bank))
        terms = {
            "name": "Shop",
            "iban": "DE89370400440532013000",
            "fee_fixed": FEE,
            "bank_account": bank["id"],
        }
    commands = [
        {"op": "create_merchant", "id": cast.merchant(number), "currency": CURRENCY, **terms}
        for number in range(cast.merchants)
    ]
    for number in range(cast.accounts):
        account = cast.account(number)
        commands += [
            {"op": "create_account", "id": account, "currency": CURRENCY},
            {"op": "create_card", "token": cast.card(number), "account": account},
            {
                "op": "deposit",
                "key": account,
                "account": account,
                "amount": scenario.funds,
                "currency": CURRENCY,
            },
        ]
    for some in batched(commands, 3_000):
        for result in expect(client.post("/v1/batch", json={"commands": some}))["results"]:
            if result["status"] != 201:
                raise LoadError(f"Seeding failed: {result['body']['detail']}")


def expect(response: httpx.Response) -> Any:
    if not response.is_success:
        raise LoadError(f"{response.request.url.path} answered {response.status_code}: {response.text[:300]}")
    return response.json()
