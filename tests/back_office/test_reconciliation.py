import json
import re
import secrets
from datetime import UTC, datetime, timedelta

import pytest
from holds.simulator.bank import Booking

from tests.back_office.support import MONDAY, Books, carried
from tests.support import expect, fresh, run_holds, sql

DAY = timedelta(days=1)


def test_each_kind_of_id_makes_a_match(books):
    by_uetr, by_id, by_text = (books.payout(amount) for amount in (100, 200, 300))
    reference, word, end_to_end = fresh("ref"), "TOPUP-77123", fresh("e2e")
    books.deposit(1_000, external_ref=reference)
    books.deposit(2_000, external_ref=word, counter_account=f"bank:{books.bank}")
    books.create("withdrawals", account=books.customer, amount=50, end_to_end_id=end_to_end)
    funding = books.posted("system:funding:EUR")
    result = books.reconcile(
        Booking(-100, uetr=by_uetr["uetr"].upper()),
        Booking(-200, by_id["end_to_end_id"].lower()),
        Booking(-300, text=f"SEPA Payout {by_text['end_to_end_id']} thanks"),
        Booking(1_000, reference=reference),
        Booking(2_000, text=f"For my card, {word}."),
        Booking(-50, end_to_end),
        Booking(-9, code="CHRG"),
    )
    assert (result["matched"], result["unmatched"], result["warnings"]) == (7, 0, [])
    assert [books.status(payout) for payout in (by_uetr, by_id, by_text)] == ["paid"] * 3
    assert books.posted("system:funding:EUR") == funding + 950
    report = books.report()
    assert (report["bank_balance"], report["ledger_balance"], report["items"]) == (2_341, 2_341, [])
    [stored] = books.api.all("/v1/statements", bank_account=books.bank)
    assert stored["lines"] == {"matched": {"count": 7, "amount": 2_341}}
    expect(books.api.do(f"/v1/payouts/{by_id['id']}/reject"), 409)


def test_one_debit_pays_a_whole_file_less_what_was_rejected(books):
    merchants = [books.merchant() for _ in range(3)]
    for merchant, amount in zip(merchants, (1, 20, 300), strict=True):
        books.capture(merchant, amount)
    [file] = books.files(books.settle())
    payouts = [books.payouts(merchant)[0] for merchant in merchants]
    expect(books.api.do(f"/v1/payouts/{payouts[1]['id']}/reject"), 201)
    assert books.report()["payouts_in_transit"] == {"count": 2, "amount": 301}
    batch = file["name"].removesuffix(".xml")
    result = books.reconcile(Booking(-300, batch_id=batch), *[Booking(-301, batch_id=batch)] * 2)
    assert (result["matched"], result["unmatched"]) == (1, 2)
    assert [books.status(payout) for payout in payouts] == ["paid", "rejected", "paid"]


def test_a_right_id_with_a_wrong_amount_account_or_state_stays_open(books):
    short, twice, rejected, foreign = *(books.payout(100) for _ in range(3)), Books(books.api).payout(100)
    expect(books.api.do(f"/v1/payouts/{rejected['id']}/reject"), 201)
    debits = [Booking(-100, each["end_to_end_id"]) for each in (twice, twice, rejected, foreign)]
    books.reconcile(Booking(-99, short["end_to_end_id"]), *debits)
    items = books.items()
    whys = ["is for -1.00 EUR", "already debited", "rejected", "another account"]
    assert all(why in item["unmatched_because"] for why, item in zip(whys, items, strict=True))

    expect(books.act(items[0], "match", payout=short["id"]), 409, code="amount_mismatch")
    expect(books.act(items[1], "match", payout=twice["id"]), 409, code="wrong_status")
    losses = books.posted("system:losses:EUR")
    expect(books.act(items[0], "match", payout=short["id"], write_off_difference=True), 201)
    assert (books.status(short), books.posted("system:losses:EUR")) == ("paid", losses + 1)


def test_a_returned_payout_goes_back_to_the_merchant_and_waits(books):
    first, second = books.payout(700), books.payout(800)
    returns = [
        Booking(each["amount"], each["end_to_end_id"], return_reason="AC04") for each in (first, second)
    ]
    # One comes back on the day of its debit. The other's debit is on a statement that arrives late.
    books.reconcile(Booking(-700, first["end_to_end_id"]), *returns)
    books.reconcile(Booking(-800, second["end_to_end_id"]))
    assert (books.items(), books.report()["payouts_in_transit"]["count"]) == ([], 0)
    settlement = books.settle()
    for payout in (first, second):
        assert (books.status(payout), books.owed(payout["merchant"])) == ("returned", (payout["amount"], 0))
        assert carried(settlement, payout["merchant"]) == [(payout["amount"], "payout_returned")]

    expect(books.api.do(f"/v1/payouts/{first['id']}/resume"), 201)
    changed = {"iban": "FR1420041010050500013M02606"}
    expect(books.api.patch(f"/v1/merchants/{second['merchant']}", json=changed), 200)
    books.settle()
    assert (books.paid(first["merchant"]), books.paid(second["merchant"])) == ([700, 700], [800, 800])


def test_amount_and_date_only_make_a_suggestion(books):
    today, payout, deposit = datetime.now(UTC).date(), books.payout(4_321), books.deposit(8_765)
    books.deposit(1_111), books.deposit(1_111)
    books.reconcile(Booking(-4_321), Booking(8_765), Booking(1_111), day=today)
    books.reconcile(Booking(8_765), day=today - 30 * DAY)
    items = books.items()
    assert [item["suggestion"] for item in items] == [
        {"payout": payout["id"]},
        {"transaction": deposit},
        None,
        None,
    ]
    assert [item["age_days"] for item in items] == [0, 0, 0, 30]
    for item in items[:2]:
        expect(books.act(item, "match", **item["suggestion"]), 201, status="matched")
    expect(books.act(items[3], "match", transaction=deposit), 409)


def test_suspense_is_its_open_items_through_every_action(office):
    books = Books(office, "CHF")

    def suspense():
        summary = expect(office.get("/v1/suspense"), 200)
        assert summary["balances"].get("CHF", 0) == books.posted("system:suspense:CHF")
        return summary["balances"].get("CHF", 0)

    reference, customer = fresh("ref"), office.account(0, "CHF")
    books.reconcile(
        Booking(500, text="=cmd() 4111 1111 1111 1111"), Booking(-30), Booking(70, reference=reference)
    )
    credit, debit, _ = books.items()
    assert (suspense(), credit["details"]["text"]) == (540, "=cmd() [card number]")
    oldest = office.get("/v1/suspense").json()["ages"]["CHF"]["over 90"]
    assert oldest == {"credits": {"count": 2, "amount": 570}, "debits": {"count": 1, "amount": -30}}
    table = office.get("/v1/suspense/items", params={"format": "csv", "account": f"bank:{books.bank}"}).text
    assert len(table.splitlines()) == 4 and ",-0.30," in table

    books.deposit(70, external_ref=reference)
    expect(office.do("/v1/suspense/retry"), 201, cleared=1)
    assert suspense() == 470

    expect(books.act(debit, "assign", account=customer), 402, code="insufficient_funds")
    expect(books.act(debit, "assign", account=office.account(100, "EUR")), 409, code="currency_mismatch")
    for account in ("system:suspense:CHF", f"bank:{books.bank}"):
        expect(books.act(debit, "assign", account=account), 400)
    expect(books.act(debit, "assign", account="nobody"), 404)
    expect(office.do(f"/v1/suspense/items/{debit['id']}/write-off"), 400)
    expect(books.act(debit, "write-off"), 201, status="written_off")
    expect(books.act(debit, "write-off"), 409)
    expect(books.act(credit, "assign", account=customer, reason="Her receipt"), 201, status="assigned")
    assert (suspense(), books.posted(customer), books.posted("system:losses:CHF")) == (0, 500, -30)

    expect(books.act(credit, "unmatch", reason="Someone else's"), 201, status="open")
    assert (suspense(), books.posted(customer)) == (500, 0)
    events = office.all(f"/v1/suspense/items/{credit['id']}/events")
    assert [(each["status"], each["reason"]) for each in events] == [
        ("open", None),
        ("assigned", "Her receipt"),
        ("open", "Someone else's"),
    ]
    assert events[1]["actor"] == office.get(f"/v1/transactions/{events[1]['transaction']}").json()["actor"]
    expect(office.get(f"/v1/transactions/{events[2]['transaction']}"), 200, reverses=events[1]["transaction"])


def test_a_wrong_match_is_reversed_and_does_not_come_back(books):
    payout, reference = books.payout(600), fresh("ref")
    deposit = books.deposit(40, external_ref=reference, counter_account=f"bank:{books.bank}")
    books.reconcile(Booking(-600, payout["end_to_end_id"]), Booking(40, reference=reference))
    [stored] = books.api.all("/v1/statements", bank_account=books.bank)
    lines = books.api.all(f"/v1/statements/{stored['id']}/lines")
    for line in lines:
        expect(books.act(line, "unmatch"), 201, status="open")
    expect(books.api.do("/v1/suspense/retry"), 201)
    assert (books.status(payout), len(books.items())) == ("created", 2)
    report = books.report()
    assert (report["bank_balance"], report["ledger_balance"], report["unexplained"]) == (-560, -520, 0)
    assert [(item["transaction"], item["amount"]) for item in report["items"]] == [(deposit, -40)]
    assert f"{books.bank},EUR,not_on_a_statement,-0.40" in books.api.get("/v1/reconciliation?format=csv").text

    expect(books.act(lines[0], "match", payout=payout["id"]), 201)
    expect(books.act(lines[1], "match", transaction=deposit), 201)
    assert (books.status(payout), books.report()["difference"]) == ("paid", 0)


def test_a_copy_changes_nothing_and_a_missing_day_is_reported(books, tmp_path):
    days = [books.statement(Booking(100), Booking(100), day=MONDAY + n * DAY) for n in range(3)]
    paths = [tmp_path / f"day-{n}.xml" for n in (1, 2, 3)]
    for path, text in zip(paths, (days[0], days[0].replace("><", ">\r\n<"), days[2]), strict=True):
        path.write_text(text)
    done = books.api.run("reconcile", *paths)
    assert done.returncode == 0, done.stderr
    assert "day-2.xml: statement 'STMT-1' was already imported, from day-1.xml" in done.stdout
    assert "a statement is missing for 2024-07-02" in done.stdout
    report = books.report()
    assert (report["bank_balance"], report["ledger_balance"], report["unexplained"]) == (600, 400, 0)
    assert [(item["kind"], item["amount"]) for item in report["items"]] == [("statement_gap", 200)]

    expect(books.upload(days[1]), 201, imported=2, warnings=[])
    expect(books.upload(days[1].replace("STMT-2", "RESENT")), 201, imported=0)
    assert (books.report()["items"], len(books.items())) == ([], 6)
    assert "other contents" in expect(books.upload(days[1].replace("2-1<", "2-9<")), 400)["detail"]


def test_a_file_is_imported_whole_or_not_at_all(books):
    good = books.statement(Booking(100))
    body = good[good.index("<Stmt>") : good.index("</BkToCstmrStmt>")].replace("STMT-1", "STMT-2")
    gap, foreign = body.replace(">0.00<", ">0.05<"), body.replace(books.iban, "GB29NWBK60161331926819")
    for bad, message in ((gap, "does not add up"), (foreign, "not one of our bank accounts")):
        both = good.replace("</BkToCstmrStmt>", bad + "</BkToCstmrStmt>")
        assert message in expect(books.upload(both), 400)["detail"]
        assert message in expect(books.upload(both, dry_run=True), 201)["warnings"][0]
    assert books.api.all("/v1/statements", bank_account=books.bank) == []

    expect(books.upload(good.replace(">0.00<", ">0.05<"), accept_gap=True), 201, imported=1)
    assert [item["amount"] for item in books.report()["items"]] == [5, -5]


def test_overlapping_exports_count_each_entry_once(books):
    def export(*rows, **options):
        text = "\n".join(["Date,Amount,Description", *rows])
        return expect(books.upload(text, account=books.bank, **options), 201)["imported"]

    books.reconcile(Booking(100, "E2E-1"))
    coffee = "2024-07-02,-3.50,Coffee"
    assert export("2024-07-01,1.00,Transfer", coffee) == 1
    assert export(coffee, coffee, "2024-07-02,-3.50,Tea", "2024-07-03,9.00,Gift") == 3
    assert export("2024-07-03,9.00,Gift", coffee) == 0
    assert export("2024-07-03,9.00,Gift", keep_repeats=True) == 1
    assert [item["amount"] for item in books.items()] == [100, -350, -350, -350, 900, 900]


def test_a_dry_run_needs_no_database_and_writes_nothing(books, tmp_path):
    (path := tmp_path / "day.xml").write_text(books.statement(Booking(100), Booking(-30)))
    (bad := tmp_path / "bad.xml").write_text("<!DOCTYPE a><a/>")
    before = sql(books.api.database, "SELECT count(*) FROM external_line")
    for variables in (books.api.variables, books.api.variables | {"HOLDS_DATABASE_URL": ""}):
        done = run_holds(variables, "reconcile", "--dry-run", "--json", path, bad)
        expected = {"id": "STMT-1", "currency": "EUR", "opening": 0, "closing": 70, "entries": 2, "net": 70}
        assert json.loads(done.stdout)["statements"] == [expected]
        assert (done.returncode, "bad.xml: XML with a DOCTYPE" in done.stderr) == (1, True)
    assert sql(books.api.database, "SELECT count(*) FROM external_line") == before


def test_the_command_says_only_what_is_wrong_if_it_refuses_every_file(books, tmp_path):
    (bad := tmp_path / "bad.xml").write_text("<!DOCTYPE a><a/>")
    done = books.api.run("reconcile", bad)
    assert (done.returncode, done.stdout, "bad.xml: XML with a DOCTYPE" in done.stderr) == (1, "", True)
    assert len(json.loads(books.api.run("reconcile", "--json", bad).stdout)["errors"]) == 1


def test_an_upload_is_checked_and_replays_by_its_key(books):
    text, key = books.statement(Booking(1)), {"Idempotency-Key": fresh("key")}
    first = books.api.post("/v1/statements", content=text, headers=key)
    assert books.api.post("/v1/statements", content=text, headers=key).content == first.content
    expect(books.api.post("/v1/statements", content=text + " ", headers=key), 422)
    assert "date_order" in expect(books.upload(text, date_order="dym"), 400)["detail"]
    assert "empty" in expect(books.upload(""), 400)["detail"]
    expect(books.api.post("/v1/statements", files={"other": b"x"}), 400)


def test_a_line_that_could_never_be_booked_is_refused_with_its_file(books):
    row = {"object": "issuing.transaction", "type": "capture", "amount": -1, "currency": "eur", "created": 0}
    for cause, content in (
        ("years", "Date,Amount\n9999-12-31,1.00"),
        ("add up to more", "Date,Amount\n" + "2024-07-01,9000000000000.00\n" * 11),
        ("too long", books.statement(Booking(1)).replace("STMT-1", secrets.token_hex(5_000))),
        ("not text", json.dumps(row | {"id": "\ud800"})),
    ):
        assert cause in expect(books.upload(content, account=books.bank), 400)["detail"]
    assert books.items() == []


def test_a_payout_is_found_in_text_that_the_bank_has_broken_into_lines(books):
    broken, by_uetr = books.payout(100), books.payout(200)
    text = f"Payout {broken['end_to_end_id']}"
    result = books.reconcile(
        Booking(-100, text=f"{text[:27]} {text[27:]} EREF"), Booking(-200, text=f"UETR {by_uetr['uetr']}")
    )
    assert (result["matched"], books.status(broken), books.status(by_uetr)) == (2, "paid", "paid")


@pytest.mark.parametrize("listed", ["the first payout", "only amounts"])
def test_one_debit_pays_a_whole_file_whatever_it_lists_of_it(books, listed):
    merchants = [books.merchant(), books.merchant()]
    books.capture(merchants[0], 100), books.capture(merchants[1], 200)
    [file] = books.files(books.settle())
    payouts = [books.payouts(merchant)[0] for merchant in merchants]
    id = payouts[0]["end_to_end_id"] if listed == "the first payout" else None
    text = books.statement(Booking(-300, id, batch_id=file["name"].removesuffix(".xml")))
    if listed == "only amounts":
        details = '<Amt Ccy="EUR">1.00</Amt></TxDtls><TxDtls><Amt Ccy="EUR">2.00</Amt></TxDtls>'
        text = text.replace("</TxDtls>", details)
    expect(books.upload(text), 201, matched=1, unmatched=0)
    assert [books.status(payout) for payout in payouts] == ["paid", "paid"]


@pytest.mark.parametrize("first", [[0], [2], [0, 2], [0, 1, 2], "week"])
def test_a_statement_for_a_week_and_those_for_its_days_count_each_entry_once(books, first):
    days = [books.statement(Booking(-1 - n, code="CHRG"), day=MONDAY + n * DAY) for n in range(3)]
    entries = "".join(re.findall("<Ntry>.*</Ntry>", "".join(days)))
    week = re.sub("<Ntry>.*</Ntry>", entries, days[2]).replace("STMT-3", "WEEK")
    week = week.replace("0.03</Amt><CdtDbtInd>DBIT</CdtDbtInd><Dt>", "0.00</Amt><Dt>")
    for text in [week, *days] if first == "week" else [*(days[n] for n in first), week]:
        expect(books.upload(text), 201)
    report = books.report()
    assert (report["bank_balance"], report["ledger_balance"], report["items"]) == (-6, -6, [])


def test_a_quiet_day_between_two_exports_is_not_missing(books):
    for row in ("2024-07-01,1.00,1.00", "2024-07-04,2.00,3.00"):
        expect(books.upload(f"Date,Amount,Balance\n{row}", account=books.bank), 201, warnings=[])
    late = expect(books.upload("Date,Amount,Balance\n2024-07-08,2.00,9.00", account=books.bank), 201)
    assert "missing for 2024-07-05" in late["warnings"][0]


def test_an_export_is_of_the_account_in_its_title(books):
    text = "Account;{}\n\nDate;Amount\n2024-07-01;1,00"
    assert (
        "not one of our"
        in expect(books.upload(text.format("GB29 NWBK 6016 1331 9268 19"), currency="EUR"), 400)["detail"]
    )
    expect(books.upload(text.format(books.iban), currency="EUR"), 201, imported=1)


def test_the_report_lists_a_hold_that_has_been_open_for_long(books):
    then = datetime.now(UTC) - 20 * DAY
    fields = {"account": books.customer, "amount": 30_000, "expires_at": (then + 30 * DAY).isoformat()}
    old = books.create("holds", occurred_at=then.isoformat(), **fields)
    books.create("holds", **fields)
    expect(books.api.do(f"/v1/holds/{old['id']}/capture", amount=100, final=False), 201)
    holds = books.api.get("/v1/reconciliation").json()["old_holds"]["oldest"]
    mine = [(hold["id"], hold["held"], hold["day"]) for hold in holds if hold["account"] == books.customer]
    assert mine == [(old["id"], 29_900, str(then.date()))]


def test_a_reference_in_another_letter_case_and_an_account_by_its_domestic_number(books):
    lower, upper = f"topup-{secrets.token_hex(4)}1", f"TOPUP-{secrets.token_hex(4).upper()}1"
    books.deposit(10, external_ref=lower), books.deposit(20, external_ref=upper)
    text = books.statement(Booking(10, text=f"CARD {lower.upper()}"), Booking(20, reference=upper.title()))
    domestic = text.replace(f"<IBAN>{books.iban}</IBAN>", f"<Othr><Id>{books.iban[4:]}</Id></Othr>")
    expect(books.upload(domestic), 201, matched=2)
    expect(books.api.get("/v1/statements/1/lines"), 404)


def test_a_transaction_that_no_statement_shows_stays_in_the_report(books):
    books.reconcile(Booking(1))
    reference = fresh("ref")
    deposit = books.deposit(40, external_ref=reference, counter_account=f"bank:{books.bank}")
    for amount in (2, 3):
        books.reconcile(Booking(amount))
        assert [item["transaction"] for item in books.report()["items"]] == [deposit]
    books.reconcile(Booking(40, reference=reference))
    assert (books.report()["items"], books.report()["unexplained"]) == ([], 0)
