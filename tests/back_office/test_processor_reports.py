"""The issuer's side: reports against card payments, and the net that is owed for each day."""

import json
from datetime import date

import pytest
from holds.settings import Settings
from holds.simulator import play, steps
from holds.simulator.bank import Booking
from holds.simulator.stripe import StripePayment

from tests.back_office.support import Books
from tests.support import eventually, expect, fresh, from_now, sql

NOON = 1_719_835_200  # On 1 July 2024.


def days(books, processor):
    listed = books.api.all("/v1/processor-days", processor=processor, first_day="2024-07-01")
    return {day["day"]: day for day in listed if day["currency"] == books.currency}


def lithic_row(token, gross, interchange=0, **fields):
    amounts = {"transactions_gross_amount": gross, "interchange_gross_amount": interchange}
    amounts |= {"disputes_gross_amount": 0, "other_fees_gross_amount": 0}
    return (
        {"token": token, "type": "CLEARING", "report_date": "2024-07-01", "currency": "NOK"}
        | amounts
        | fields
    )


def test_stripe_from_webhook_to_cash(office):
    books = Books(office, "USD")
    payment = StripePayment(Settings(office.variables), card=office.card(books.customer))
    for _ in play(office, payment, steps("ask 10000, confirm, capture 10000 final")):
        pass
    [ledger_day] = days(books, "stripe").values()
    assert (ledger_day["source"], ledger_day["net"]) == ("ledger", 10_000)

    [entry] = office.all("/v1/accounts/processor:stripe:USD/entries")
    row = {"object": "issuing.transaction", "id": entry["external_ref"], "type": "capture", "amount": -10_000}
    total = {
        "object": "issuing.settlement",
        "id": "ise_1",
        "clearing_date": NOON,
        "transaction_amount": 10_000,
    }
    total |= {"interchange_fees_amount": 18, "network_fees_amount": 5, "net_total_amount": 9_987}
    report = json.dumps([row | {"currency": "usd", "created": NOON}, total | {"currency": "usd"}])
    expect(books.upload(report), 201, imported=1, matched=1, warnings=[])
    expect(books.upload(report), 201, imported=0)
    [day] = days(books, "stripe").values()
    assert (day["source"], day["net"], day["reference"]) == ("report", 9_987, "STRIPE-20240701-USD")
    accounts = ("processor:stripe:USD", "system:interchange:USD", "system:network_fees:USD")
    assert [books.posted(account) for account in accounts] == [9_987, 18, -5]

    books.reconcile(Booking(-9_987), day=date(2024, 7, 2))
    [item] = books.items()
    assert item["suggestion"] == {"processor_day": day["reference"]}
    assert books.reconcile(Booking(-9_987, text=f"Wire {day['reference']}"))["matched"] == 1
    assert (books.posted(accounts[0]), days(books, "stripe")["2024-07-01"]["paid"]) == (0, True)


def test_a_day_that_is_revised_after_payment_has_the_difference_outstanding(office):
    books, reference = Books(office, "DKK"), "REVISED-20240701-DKK"

    def report(row, amount):
        table = f"id,amount,date,currency\n{row},{amount},2024-07-01,DKK"
        expect(books.upload(table, processor="revised", debit_sign="positive"), 201, imported=1)

    def state():
        [day] = days(books, "revised").values()
        assert day["outstanding"] == books.posted("processor:revised:DKK")
        return day["net"], day["outstanding"], day["paid"]

    report("r1", "100.00")
    twice = [Booking(-10_000, text=reference)] * 2
    assert books.reconcile(*twice)["matched"] == 1
    assert state() == (10_000, 0, True)
    report("r2", "2.50")
    assert state() == (10_250, 250, False)
    assert books.reconcile(Booking(-250, text=reference))["matched"] == 1
    assert state() == (10_250, 0, True)

    statement = office.all("/v1/statements", bank_account=books.bank)[0]
    first = office.all(f"/v1/statements/{statement['id']}/lines")[0]
    expect(books.act(first, "unmatch"), 201)
    assert state() == (10_250, 10_000, False)
    expect(books.act(first, "match", processor_day=reference), 201)
    report("r3", "-1.00")
    assert state() == (10_150, -100, False)
    assert books.reconcile(Booking(100, text=reference))["matched"] == 1
    assert state() == (10_150, 0, True)

    # The wire for the first of these two is on a statement that comes after the second.
    report("r4", "4.00")
    report("r5", "0.50")
    assert books.reconcile(Booking(-399, text=reference), Booking(-400, text=reference))["matched"] == 1
    assert state() == (10_600, 50, False)


def test_days_are_bounded_by_those_asked_for_on_both_sides_of_a_snapshot(office):
    books = Books(office, "CAD")
    card = office.card(books.customer)

    def pay(amount):
        payment = StripePayment(Settings(office.variables), card=card, currency="CAD")
        list(play(office, payment, steps(f"ask {amount}, confirm, capture {amount} final")))

    def nets(**query):
        listed = office.all("/v1/processor-days", processor="stripe", **query)
        return [day["net"] for day in listed if day["currency"] == "CAD"]

    pay(100)
    office.batch(*[{"op": "deposit", "account": books.customer, "amount": 1, "currency": "CAD"}] * 1_100)
    snapshots = "SELECT FROM balance_snapshot WHERE subject = 'processor:stripe:CAD'"
    eventually(lambda: sql(office.database, snapshots))
    pay(20)
    table = "id,amount,date,currency\nold,0.07,2024-06-03,CAD"
    expect(books.upload(table, format="report-csv", processor="stripe", debit_sign="positive"), 201)
    assert sum(nets()) == sum(nets(last_day="9999-12-31")) == 120
    assert sum(nets(first_day="0001-01-01")) == 127
    assert (nets(last_day="2024-07-03"), nets(last_day="2024-07-04")) == ([7], [])
    assert nets(first_day=from_now(days=1)[:10]) == []


def test_a_row_that_comes_before_its_capture_is_owed_once(office):
    books, event = Books(office, "NOK"), fresh("event")
    rows = [lithic_row("row-1", 1_900, -7, event_tokens=[event])]
    expect(books.upload(json.dumps({"data": rows, "has_more": True})), 201, unmatched=1)
    assert [item["amount"] for item in books.items(account="processor:lithic:NOK")] == [-1_900]
    assert books.posted("processor:lithic:NOK") == 1_893

    books.capture("far_away", 1_900, external_ref=event)
    rows.append(lithic_row("row-2", 0, -3, type="FEE"))
    expect(books.upload(json.dumps({"data": rows})), 201, imported=1, cleared=1, unmatched=0)
    accounts = ("processor:lithic:NOK", "system:network:NOK", "system:suspense:NOK", "system:interchange:NOK")
    assert [books.posted(account) for account in accounts] == [1_890, 0, 0, 10]

    # The day's summary overrules the rounded rows, and only the difference is posted.
    summary = {"report_date": "2024-07-01", "details": [lithic_row("", 1_900, -11)]}
    expect(books.upload(json.dumps(summary)), 201)
    assert (books.posted(accounts[0]), days(books, "lithic")["2024-07-01"]["net"]) == (1_889, 1_889)
    changed = json.dumps([lithic_row("row-1", 1_901)])
    assert "other amounts" in expect(books.upload(changed), 400)["detail"]


@pytest.mark.parametrize("processor", ["adyen", "marqeta", "acme"])
def test_a_table_is_matched_by_the_processors_ids(office, processor):
    books, id = Books(office, "SEK"), fresh("payment")
    hold = books.capture("far_away", 1_250, external_ref=id).rpartition("/")[2]
    if processor == "adyen":
        header = "Transfer Id,Transaction Id,Category,Type,Booking Date,Payment Currency,Amount,Balance (PC)"
        rows = [
            f"{hold},,issuedCard,payment,2024-07-01,SEK,-12.50,0",
            f"{hold},T1,issuedCard,payment,2024-07-01,SEK,-12.50,-12.50",
        ]
        response = books.upload("\n".join([header, *rows]))
    elif processor == "marqeta":
        report = "transaction_token,account_group,settlement_date,currency,amount\n"
        report += "77,Purchase,2024-07-01,SEK,12.50"
        parts = {"file": report, "token_map": f"transaction_token,core_api_transaction_token\n77,{id}"}
        response = office.post("/v1/statements", files=parts, params={"debit_sign": "positive"})
    else:
        options = {"processor": "acme", "columns": "id=Ref,amount=Sum", "debit_sign": "negative"}
        response = books.upload(f"Ref;Sum;Date;Currency\n{id};-12,50;1.7.2024;SEK", **options)
    expect(response, 201, imported=1, matched=1)
    assert books.posted(f"processor:{processor}:SEK") == 1_250
