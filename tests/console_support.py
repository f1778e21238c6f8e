"""A ledger with something on every page of the console, and a client that uses the console's forms."""

import re
from datetime import UTC, datetime
from types import SimpleNamespace

import asyncpg
import httpx
from holds.access.key_store import create_key
from holds.settings import Settings
from holds.simulator import Shop, play, steps
from holds.simulator.bank import Booking, statement
from holds.simulator.stripe import StripePayment
from lxml import html

from tests.support import API_KEY, expect, fresh, wait

IBAN = "DE89370400440532013000"
MARKUP = "<img src=x onerror=alert(1)>\"'&<b>"


def new_key(api, *scopes):
    async def create():
        connection = await asyncpg.connect(api.database)
        try:
            return await create_key(connection, fresh("key"), list(scopes), "tests")
        finally:
            await connection.close()

    return wait(create())


def stripe_payment(api, card, lifecycle, shop=None):
    payment = StripePayment(Settings(api.variables), card, shop=shop)
    list(play(api, payment, steps(lifecycle)))
    return payment


def bank_statement(number, opening, *bookings):
    return "".join(statement(IBAN, "EUR", number, datetime.now(UTC).date(), opening, list(bookings))).encode()


def busy_ledger(api, text="Gadget Store"):
    """`text` goes wherever a stranger's words can."""
    api.account(50_000, id="alice", metadata={"note": text})
    api.account(6_000, id="bob", credit_limit=1_000)
    api.account(125_000, "JPY", id="kenji")
    api.account(1_500, "KWD", id="noura")
    api.card("alice", token="ic_alice", controls={"daily": 40_000, "blocked_mccs": ["7995"]})
    api.card("bob", token="ic_bob")
    store, hotel = Shop("store_41", text, "5732"), Shop("hotel_3", "Harbour Hotel", "7011")
    stay = stripe_payment(
        api, "ic_alice", "ask 24000, confirm, ask_more 3500, confirm, capture 26850 final", hotel
    )
    held = stripe_payment(api, "ic_bob", "ask 2400, confirm", Shop("fuel_12", "Roadside Fuel", "5541"))
    declined = stripe_payment(api, "ic_bob", "ask 8900, confirm", store)
    stripe_payment(api, "ic_alice", "ask 500, confirm", Shop("casino_1", "Lucky Star", "7995"))
    stripe_payment(api, "ic_alice", "ask 1999, confirm", store)
    stripe_payment(api, "ic_alice", "capture 1999 final", store)
    stripe_payment(api, "ic_bob", "capture 5200 final", Shop("airline_2", "Inflight Sales", "4511"))
    stripe_payment(api, "ic_stranger", "capture 700 final", store)

    bank = {
        "id": "main",
        "currency": "EUR",
        "name": "Card Programme",
        "iban": IBAN,
        "opening_balance": 100_000,
    }
    expect(api.do("/v1/bank-accounts", **bank), 201)
    api.merchant("EUR", id="bakery", name=text, iban="NL91ABNA0417164300", fee_bps=150, reserve_bps=500)
    api.merchant("EUR", id="kiosk", name="Corner Kiosk")
    api.account(currency="EUR", id="dana")
    top_up = expect(
        api.do("/v1/deposits", account="dana", amount=30_000, currency="EUR", external_ref=text), 201
    )
    for id, amount in (("bakery", 1_250), ("kiosk", 350), (text, 4_200), (text, 800)):
        sale = api.authorize("dana", amount, currency="EUR", capture=True, merchant={"id": id, "name": text})
        expect(sale, 201)
    run = expect(api.do("/v1/settlements"), 201)
    content = bank_statement(1, 100_000, Booking(30_000, text="Transfer"), Booking(7_500, text=text))
    expect(api.post("/v1/statements", content=content), 201)
    suggested, unknown = api.all("/v1/suspense/items")
    return SimpleNamespace(**locals())


class Console(httpx.Client):
    """Follows redirects, keeps cookies, and fills forms in as a browser would."""

    def __init__(self, api, key=API_KEY):
        super().__init__(base_url=api.url, follow_redirects=True, timeout=60, trust_env=False)
        self._key = key

    def __enter__(self):
        super().__enter__()
        self.landing = self.submit("/console/login", key=self._key) if self._key else None
        return self

    def page(self, path, **query):
        response = self.get(path, params=query or None)
        assert response.status_code == 200, words(response)
        return response

    def form(self, path, **query):
        """The address and the fields of a page's main form."""
        form = html.fromstring(self.page(path, **query).text).xpath("//main//form[@method='post']")[0]
        return form.action, dict(form.form_values())

    def submit(self, path, query=None, files=None, **typed):
        action, fields = self.form(path, **query or {})
        return self.post(action, data=fields | typed, files=files)

    def act(self, name, id=None, query=None, **typed):
        query = ({"id": id} if id else {}) | (query or {})
        return self.submit(f"/console/actions/{name}", query, **{"reason": "Ticket 4711"} | typed)


def words(response):
    """What a page says, below its frame."""
    spaced = re.sub(r"</(td|th|dt|dd|h2|p)>", r" \g<0>", response.text)
    return " ".join(html.fromstring(spaced).xpath("string(//main)").split())
