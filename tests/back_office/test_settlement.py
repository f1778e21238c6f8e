import csv
from decimal import Decimal
from fractions import Fraction

import asyncpg
import pytest
from holds.queries.paging import Window
from holds.settlement import unassigned

from tests.back_office.support import Books, carried
from tests.support import expect, fresh, sql, wait


def test_a_payout_is_captures_less_refunds_chargebacks_fees_and_reserve(books):
    api = books.api
    merchant = books.merchant(fee_bps=150, fee_fixed=10, reserve_bps=500, reserve_days=30)
    first, second = books.capture(merchant, 10_000, external_ref="=1+1"), books.capture(merchant, 4_000)
    expect(api.do(f"{first}/refund", amount=1_000), 201)
    expect(api.do(f"{second}/chargeback", dispute=fresh(), amount=500), 201)

    preview = books.settle(dry_run=True)
    assert [p["amount"] for p in preview["payouts"] if p["merchant"] == merchant] == [11_570]
    assert (books.paid(merchant), books.owed(merchant)) == ([], (12_500, 0))

    settlement = books.settle()
    assert expect(api.get(f"/v1/settlements/{settlement['id']}"), 200) == settlement
    [payout] = books.payouts(merchant)
    assert (payout["amount"], payout["status"], books.owed(merchant)) == (11_570, "created", (0, 700))
    path = f"/v1/transactions/{payout['id']}"
    expect(api.get(path), 200, type="payout", end_to_end_id=payout["end_to_end_id"], uetr=payout["uetr"])
    expect(api.do(f"{path}/reverse"), 409, code="not_reversible")

    path = f"/v1/payouts/{payout['id']}/statement"
    figures = {"captures": 14_000, "refunds": -1_000, "chargebacks": -500, "fees": -230, "reserve_held": -700}
    lines = expect(api.get(path), 200, net=11_570, **figures)["lines"]
    assert [line["net"] for line in lines] == [9_340, 3_730, -1_000, -500]
    rows = list(csv.DictReader(api.get(path, params={"format": "csv"}).text.splitlines()))
    assert sum(Decimal(row["net"]) for row in rows) == Decimal("115.70")
    assert rows[0]["external_ref"] == "'=1+1"


def test_fees_are_rounded_once_for_each_capture_half_to_even(books):
    merchant = books.merchant(fee_bps=50, fee_fixed=1)
    for amount in (100, 300, 500, 700, 101):  # 0.5, 1.5, 2.5, 3.5 and 0.505.
        books.capture(merchant, amount)
    books.settle()
    assert books.paid(merchant) == [1_701 - (0 + 2 + 2 + 4 + 1) - 5]

    amounts = [1, 9_999, 10_100, 10_300, 25_000, 10**15 - 100, 10**15]
    query = "SELECT a, p, basis_points(a, p) FROM unnest($1::bigint[]) a, unnest($2::int[]) p"
    for amount, points, fee in sql(books.api.database, query, amounts, [0, 1, 50, 149, 5_000, 10_000]):
        assert fee == round(Fraction(amount * points, 10_000))


def test_a_change_of_fees_applies_from_then_on(books):
    merchant = books.merchant(fee_fixed=1_006)
    books.capture(merchant, 2_006)
    expect(books.api.patch(f"/v1/merchants/{merchant}", json={"fee_fixed": 1}), 200)
    books.capture(merchant, 101)
    books.settle()
    assert books.paid(merchant) == [1_100]


def test_a_negative_or_small_balance_is_carried_into_the_next_payout(books):
    merchant = books.merchant(minimum_payout=500)
    hold = books.capture(merchant, 1_000)
    books.settle()
    expect(books.api.do(f"{hold}/refund", amount=700), 201)
    assert carried(books.settle(), merchant) == [(-700, "negative_balance")]
    books.capture(merchant, 1_100)
    assert carried(books.settle(), merchant) == [(400, "below_minimum")]
    books.capture(merchant, 100)
    assert carried(books.settle(), merchant) == []
    assert books.paid(merchant) == [1_000, 500]
    statement = books.api.get(f"/v1/payouts/{books.payouts(merchant)[1]['id']}/statement").json()
    assert [line["gross"] for line in statement["lines"]] == [-700, 1_100, 100]


def test_a_merchant_that_cannot_be_paid_is_reported_until_it_can(books):
    no_details, no_payer = books.merchant(iban=None), books.merchant(bank_account="elsewhere")
    for merchant in (no_details, no_payer):
        books.capture(merchant, 900)
    for _ in range(2):
        settlement = books.settle()
        assert carried(settlement, no_details) == [(900, "no_bank_details")]
        assert carried(settlement, no_payer) == [(900, "no_paying_account")]
    expect(books.api.patch(f"/v1/merchants/{no_details}", json={"number": "1234", "bic": "COBADEFF"}), 200)
    books.settle()
    assert books.paid(no_details) == [900]


def test_what_one_transfer_cannot_carry_is_paid_by_the_next_run(books):
    books.capture(merchant := books.merchant(), 10**11)
    assert carried(books.settle(), merchant) == [(1, "above_maximum")]
    books.settle()
    assert books.paid(merchant) == [10**11 - 1, 1]


def test_a_reserve_is_released_once_when_its_days_have_passed(books):
    merchant = books.merchant(reserve_bps=1_000, reserve_days=30)
    books.capture(merchant, 1_000, occurred_at="2024-06-01T12:00:00Z")
    books.capture(merchant, 2_000, occurred_at="2024-06-05T12:00:00Z")
    for until, paid, reserve in (
        ("2024-06-06T00:00:00Z", [2_700], 300),
        ("2024-07-01T11:59:59Z", [2_700], 300),
        ("2024-07-01T12:00:00Z", [2_700, 100], 200),
        (None, [2_700, 100, 200], 0),
        (None, [2_700, 100, 200], 0),
    ):
        books.settle(until=until)
        assert (books.paid(merchant), books.owed(merchant)) == (paid, (0, reserve))


def test_sales_wait_for_their_cutoff_and_business_days_and_a_backdated_one_is_paid_once(books):
    merchant = books.merchant(delay_days=1, cutoff="17:00", time_zone="Europe/Berlin")
    books.capture(merchant, 1, occurred_at="2024-03-28T17:00:00+01:00")  # Good Friday's sales day begins.
    books.capture(merchant, 20, occurred_at="2024-03-28T16:59:59+01:00")
    books.capture(merchant, 300, occurred_at="2024-03-27T12:00:00+01:00")
    books.capture(merchant, 4_000, occurred_at="2024-04-02T09:00:00+02:00")
    books.settle(until="2024-04-01T23:59:00+02:00")  # Easter Monday.
    assert books.paid(merchant) == [300]
    books.settle(until="2024-04-02T00:00:00+02:00")
    assert books.paid(merchant) == [300, 21]

    books.capture(merchant, 50_000, occurred_at="2024-03-01T12:00:00Z")
    books.capture(merchant, 600_000, occurred_at="2024-03-20T12:00:00Z")
    books.settle(until="2024-03-10T00:00:00Z")
    books.settle()
    books.settle()
    assert books.paid(merchant) == [300, 21, 50_000, 604_000]


def test_a_rejected_payout_is_paid_again_under_a_new_id(books):
    payout, key = books.payout(800), fresh("key")
    path, merchant = f"/v1/payouts/{payout['id']}/reject", payout["merchant"]
    first = books.api.do(path, key, reason="AC01")
    expect(first, 201, status="rejected")
    assert books.api.do(path, key, reason="AC01").content == first.content
    expect(books.api.do(path, key, reason="other"), 422)
    expect(books.api.do(path), 409, code="wrong_status")
    assert books.owed(merchant) == (800, 0)
    assert books.files({"id": payout["settlement"]}) == []  # It was never in a file, and now never will be.

    books.settle()
    rejected, again = books.payouts(merchant)
    assert again["amount"] == 800 and again["end_to_end_id"] != rejected["end_to_end_id"]
    [event] = books.api.all(f"/v1/payouts/{payout['id']}/events")
    assert (event["action"], event["reason"]) == ("rejected", "AC01")


def test_a_settlement_replays_by_its_key(books):
    books.capture(merchant := books.merchant(), 100)
    first = books.api.do("/v1/settlements", key := fresh("key"))
    books.capture(merchant, 200)
    again = books.api.do("/v1/settlements", key)
    assert (again.content, again.headers["idempotent-replayed"]) == (first.content, "true")
    assert books.paid(merchant) == [100]


@pytest.mark.parametrize("body", [{"until": "2024-07-01"}, {"untill": None}, {"pain_version": "08"}])
def test_a_bad_request_settles_nothing(office, body):
    assert next(iter(body)) in expect(office.do("/v1/settlements", **body), 400)["detail"]
    assert "Idempotency-Key" in expect(office.post("/v1/settlements", json={}), 400)["detail"]
    for path in ("settlements/1", "settlements/1/files", "payouts/x", "payouts/1/statement"):
        expect(office.get(f"/v1/{path}"), 404)


def test_captures_made_before_a_merchant_was_registered_bear_the_same_fees(books):
    merchant = fresh("merchant")
    hold = books.capture(merchant, 1_000, final=False)
    expect(books.api.do(f"{hold}/refund", amount=500, merchant={"id": merchant}), 201)
    expect(books.api.do(f"{hold}/capture", amount=3_000, force=True), 201)  # It names nobody.
    books.merchant(id=merchant, fee_bps=100, fee_fixed=5)
    books.settle()
    assert books.paid(merchant) == [1_000 - 500 - 15]

    fields = {"id": hold.rpartition("/")[2], "currency": "EUR", "merchant": {"id": merchant}, "force": True}
    expect(books.api.authorize(books.customer, 4_000, **fields), 201)
    books.settle()
    assert books.paid(merchant)[1:] == [3_000 - 35]


def test_unassigned_captures_are_listed_a_stretch_at_a_time(books, monkeypatch):
    merchant, dollars = fresh("unknown"), Books(books.api, "USD")
    holds = []
    for each in (books, dollars, books, books, dollars):
        holds.append(each.capture(merchant, 100, final=False))
        each.capture(fresh("other"), 1)
        expect(books.api.do(f"{holds[-1]}/refund", amount=1, merchant={"id": merchant}), 201)
    ids = [hold.rpartition("/")[2] for hold in holds]
    assert [
        each["hold"] for each in books.api.all("/v1/unassigned-captures", merchant=merchant, limit=2)
    ] == ids

    async def pages(window):
        connection = await asyncpg.connect(books.api.database)
        found = [await unassigned.list_unassigned(connection, window, merchant)]
        while found[-1].next:
            window.after = int(found[-1].next)
            found.append(await unassigned.list_unassigned(connection, window, merchant))
        await connection.close()
        return [[(each.hold, each.amount) for each in page.data] for page in found]

    monkeypatch.setattr(unassigned, "NETWORK_ENTRIES_AT_ONCE", 2)
    for window, order in ((Window(), ids), (Window(newest_first=True), ids[::-1])):
        found = wait(pages(window))
        assert [] in found
        assert [each for page in found for each in page] == [(id, 99) for id in order]


def test_an_operator_reassigns_a_capture_from_the_network_to_a_merchant(books):
    api, misspelt, merchant = books.api, fresh("shopp"), books.merchant(fee_fixed=10)
    hold = books.capture(misspelt, 1_000)
    [listed] = api.all("/v1/unassigned-captures", merchant=misspelt)
    assert (f"/v1/holds/{listed['hold']}", listed["amount"]) == (hold, 1_000)
    assert misspelt in [each["merchant"] for each in api.all("/v1/unassigned-captures/merchants")]

    expect(api.do(f"{hold}/reassign", merchant={"id": fresh()}), 404)
    expect(api.do(f"{hold}/reassign", merchant={"id": Books(api, "USD").merchant()}), 409)
    first = api.do(f"{hold}/reassign", key := fresh("key"), merchant={"id": merchant})
    expect(first, 201, captured=1_000)
    assert api.do(f"{hold}/reassign", key, merchant={"id": merchant}).content == first.content
    assert api.all("/v1/unassigned-captures", merchant=misspelt) == []

    # The choice stands, for refunds too, even if the other id is registered after all.
    books.merchant(id=misspelt)
    expect(api.do(f"{hold}/refund", amount=300), 201)
    books.settle()
    assert (books.paid(merchant), books.owed(misspelt)) == ([690], (0, 0))
    expect(api.do(f"{books.capture(merchant, 5)}/reassign", merchant={"id": misspelt}), 409)
