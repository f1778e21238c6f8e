"""A day of Stripe Issuing traffic."""

import time
from datetime import UTC, datetime, timedelta

from holds.demo.stage import DemoError, Stage, money
from holds.simulator import Action, Played, Shop, play, send, steps
from holds.simulator.stripe import StripePayment

FUNDS = {"alice": 50_000, "bob": 6_000, "carol": 20_000}
RELEASE_WITHIN_S = 30

_CAFE = Shop("cafe_7", "Morning Cafe", "5814")
_FUEL = Shop("fuel_12", "Roadside Fuel", "5542")
_HOTEL = Shop("hotel_3", "Harbour Hotel", "7011")
_STORE = Shop("store_41", "Gadget Store", "5732", online=True)
_BISTRO = Shop("bistro_9", "Bistro Nine", "5812")
_AIRLINE = Shop("airline_2", "Inflight Sales", "4511")
_TAXI = Shop("taxi_5", "City Taxi", "4121", online=True)

_RESULTS = {
    Action.CONFIRM: ("confirmed", ""),
    Action.APPROVE: ("approved", "green"),
    Action.DECLINE: ("declined", "red"),
    Action.ADVISE: ("total is", "yellow"),
    Action.REVERSE: ("reversed", "cyan"),
    Action.EXPIRE: ("expired", "cyan"),
    Action.CAPTURE: ("captured", "blue"),
    Action.REFUND: ("refunded", "cyan"),
    Action.CHARGEBACK: ("won back", "cyan"),
}


def open_accounts(stage: Stage) -> None:
    stage.act("Three cardholders")
    stage.say("Each has an account in US dollars, and a card that Stripe issued.")
    rows = []
    for name, funds in FUNDS.items():
        stage.post("/v1/accounts", id=name, currency="USD")
        stage.post("/v1/deposits", account=name, amount=funds, currency="USD")
        card = stage.post("/v1/cards", token=f"ic_{name}", account=name)
        rows.append([name, card["token"], money(funds)])
    stage.table(["account", "card", "deposited"], rows, figures=1)


def ordinary_payments(stage: Stage) -> None:
    stage.act("Signed webhooks become holds")
    stage.say("07:40  Alice buys a coffee. The money is held, and then captured.")
    _pay(stage, "alice", _CAFE, "ask 450, confirm, capture 450 final")
    stage.say("08:15  Bob's pump asks for 100.00. He has 60.00, and fills up for less.")
    _pay(stage, "bob", _FUEL, "ask 10000 partial, confirm, advise 4230, capture 4230 final")
    stage.say("10:30  Bob cannot afford headphones at 89.00.")
    _pay(stage, "bob", _STORE, "ask 8900, confirm")
    stage.say("11:00  Alice's hotel holds a night, adds the minibar, and bills a little less.")
    _pay(stage, "alice", _HOTEL, "ask 24000, confirm, ask_more 3500, confirm, capture 26850 final")
    stage.say("12:20  Carol's order ships in two parcels, and she sends one back.")
    _pay(stage, "carol", _STORE, "ask 9000, confirm, capture 6000, capture 3000 final, refund 3000")
    stage.say("14:05  A taxi that never came never captures, and Stripe lets the hold expire.")
    _pay(stage, "carol", _TAXI, "ask 2500, confirm, expire")


def awkward_payments(stage: Stage) -> None:
    stage.act("What card networks really send")
    stage.say("16:45  Our approval is lost on its way back, so Stripe declines. The hold goes.")
    _pay(stage, "alice", _STORE, "ask 5999, decline")

    stage.say("19:30  Carol's dinner arrives backwards, and twice. It is charged once.")
    dinner = StripePayment(stage.settings, "ic_carol", shop=_BISTRO)
    events = dinner.deliveries(steps("approve 4000, capture 4600 final"))[::-1]
    for place, delivery in enumerate(events * 2):
        send(stage.client, delivery).raise_for_status()
        result = "a repeat" if place >= len(events) else "too late" if place else "captured 46.00"
        stage.ledger_line(delivery.label, result, "" if place else "blue", "carol")

    stage.say("21:10  Bob pays on a flight, offline. That cannot be refused, so it is listed.")
    _pay(stage, "bob", _AIRLINE, "capture 2400 final")
    listed = stage.get("/v1/exceptions", account="bob")["data"]
    stage.table(["exception", "why"], [[row["reason"], row["detail"]] for row in listed])

    stage.say("23:00  A hold made through the API runs out with no message from anyone.")
    soon = (datetime.now(UTC) + timedelta(seconds=1.5)).isoformat()
    hold = stage.post("/v1/holds", card="ic_alice", amount=1500, currency="USD", expires_at=soon)
    stage.ledger_line("POST /v1/holds", "approved 15.00", "green", "alice")
    deadline = time.monotonic() + RELEASE_WITHIN_S
    while stage.get("/v1/accounts/alice/balance")["held"]:
        if time.monotonic() > deadline:
            raise DemoError("The hold was not released.")
        time.sleep(0.1)
    stage.ledger_line("(the clock)", stage.get(f"/v1/holds/{hold['id']}")["status"], "cyan", "alice")


def _pay(stage: Stage, name: str, shop: Shop, lifecycle: str) -> None:
    payment = StripePayment(stage.settings, f"ic_{name}", shop=shop)
    for played in play(stage.client, payment, steps(lifecycle)):
        stage.ledger_line(played.deliveries[0].label, *_result(played), name)


def _result(played: Played) -> tuple[str, str]:
    action, amount = played.step.action, played.step.amount
    if answer := played.answer:
        action, amount = Action.APPROVE if answer.approved else Action.DECLINE, answer.amount or amount
    words, style = _RESULTS[action]
    return f"{words} {money(amount)}" if amount else words, style
