"""From top-up to cash in a closed loop, where the programme pays merchants itself."""

from datetime import UTC, datetime
from typing import Any

from holds.demo.stage import DemoError, Stage, money
from holds.simulator.bank import Booking, statement

_IBAN = "DE89370400440532013000"
_OPENING = 100_000
_TOP_UP = 30_000
_MERCHANTS: dict[str, dict[str, Any]] = {
    "bakery": {"name": "Bäckerei Müller", "iban": "NL91ABNA0417164300", "fee_bps": 150, "fee_fixed": 10},
    "bikes": {
        "name": "City Bikes",
        "iban": "FR1420041010050500013M02606",
        "fee_bps": 200,
        "reserve_bps": 1_000,
        "reserve_days": 30,
    },
    "kiosk": {"name": "Corner Kiosk"},
}
_SALES = (("bakery", 1_250), ("bakery", 840), ("bikes", 18_000), ("kiosk", 350))


def settle_and_reconcile(stage: Stage) -> None:
    payouts = _settle(stage)
    stage.act("The bank's statement")
    stage.say("It shows the top-up and both payouts. Each is matched by its id, never by its amount.")
    bookings = [Booking(_TOP_UP, reference="TOPUP-1042")]
    bookings += [Booking(-payout["amount"], payout["end_to_end_id"]) for payout in payouts]
    balance = _reconcile(stage, 1, _OPENING, bookings, open_items=0)

    stage.say("The next one has a returned payout that has lost its id, and a credit that nobody expected.")
    returned = Booking(payouts[0]["amount"], text="Account closed", return_reason="AC04")
    _reconcile(stage, 2, balance, [returned, Booking(7_500, text="From Dana, for my card")], open_items=2)
    _clear_items(stage)


def _settle(stage: Stage) -> list[dict[str, Any]]:
    stage.act("Paying merchants")
    stage.say("A closed-loop scheme in euros. Dana tops up by bank transfer, and pays three merchants.")
    stage.post(
        "/v1/bank-accounts",
        id="main",
        currency="EUR",
        name="Holds Demo",
        iban=_IBAN,
        opening_balance=_OPENING,
    )
    for id, fields in _MERCHANTS.items():
        stage.post("/v1/merchants", id=id, currency="EUR", **fields)
    stage.post("/v1/accounts", id="dana", currency="EUR")
    stage.post("/v1/deposits", account="dana", amount=_TOP_UP, currency="EUR", external_ref="TOPUP-1042")
    stage.ledger_line("top-up", money(_TOP_UP, "EUR"), "green", "dana")
    for merchant, amount in _SALES:
        hold = stage.post(
            "/v1/holds", account="dana", amount=amount, currency="EUR", merchant={"id": merchant}
        )
        stage.post(f"/v1/holds/{hold['id']}/capture")
        stage.ledger_line(f"{merchant}: authorise, capture", money(amount, "EUR"), "blue", "dana")

    stage.say("`holds settle` takes fees and a reserve, and writes a pain.001 file for the bank.")
    _show(stage, stage.run("settle", "--out", str(stage.folder / "payments")).replace(f"{stage.folder}/", ""))
    payouts: list[dict[str, Any]] = stage.get("/v1/payouts")["data"]
    stage.say("Each payout has a statement, from gross to net.")
    columns = ["captures", "fees", "reserve_held", "net"]
    statements = {
        payout["merchant"]: stage.get(f"/v1/payouts/{payout['id']}/statement") for payout in payouts
    }
    rows = [[id, *(money(each[name], "EUR") for name in columns)] for id, each in statements.items()]
    stage.table(["merchant", *(name.replace("_", " ") for name in columns)], rows, figures=len(columns))
    return payouts


def _reconcile(stage: Stage, number: int, opening: int, bookings: list[Booking], *, open_items: int) -> int:
    path = stage.folder / f"statement-{number}.xml"
    path.write_text(
        "".join(statement(_IBAN, "EUR", number, datetime.now(UTC).date(), opening, bookings)), "utf-8"
    )
    _show(stage, stage.run("reconcile", str(path)))
    _expect_open_items(stage, open_items)
    return opening + sum(booking.amount for booking in bookings)


def _clear_items(stage: Stage) -> None:
    stage.say("Both stay open until an operator handles them. The amount and date suggest a match for one.")
    returned, unknown = stage.get("/v1/suspense/items")["data"]
    items = [
        stage.post(
            f"/v1/suspense/items/{returned['id']}/match",
            **returned["suggestion"],
            reason="The bank confirmed it",
        ),
        stage.post(
            f"/v1/suspense/items/{unknown['id']}/assign", account="dana", reason="Dana sent a receipt"
        ),
    ]
    rows = [[item["status"], item["target"], item["reason"], money(item["amount"], "EUR")] for item in items]
    stage.table(["item is", "to", "why", "amount"], rows, figures=1)
    _expect_open_items(stage, 0)
    owed = money(stage.get("/v1/merchants/bakery/balance")["payable"], "EUR")
    stage.say(f"Suspense is at zero again. The bakery is owed {owed}, and is paid once it gives a new IBAN.")


def _expect_open_items(stage: Stage, count: int) -> None:
    if (found := stage.get("/v1/suspense")["open_items"]) != count:
        raise DemoError(f"Suspense has {found} open items, and should have {count}.")


def _show(stage: Stage, output: str) -> None:
    for line in output.splitlines():
        stage.console.print(f"  {line}")
