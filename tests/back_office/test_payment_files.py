import json

import pytest
from holds.simulator.bank import Booking
from lxml import etree

from tests.back_office.support import Books
from tests.support import SAMPLES, expect, needs_samples, run_holds


def found(content, name):
    return [each.text for each in etree.fromstring(content.encode()).iter(f"{{*}}{name}")]


def test_a_file_carries_each_payout_once_and_never_changes(books, tmp_path):
    merchants = [books.merchant(name="Müller & Söhne <GmbH> " + "ß" * 40), books.merchant(name="___")]
    for merchant, amount in zip(merchants, (1_050, 7), strict=True):
        books.capture(merchant, amount)
    done = books.api.run("settle", "--out", tmp_path / "first", "--json")
    settlement = json.loads(done.stdout)
    [file] = books.files(settlement)
    payouts = sorted((books.payouts(merchant)[0] for merchant in merchants), key=lambda each: int(each["id"]))
    assert [(each["status"], each["file"]) for each in payouts] == [("exported", file["name"])] * 2
    content = file["content"]
    assert found(content, "EndToEndId") == [payout["end_to_end_id"] for payout in payouts]
    assert found(content, "UETR") == [payout["uetr"] for payout in payouts]
    assert (found(content, "CtrlSum"), found(content, "NbOfTxs")) == (["10.57"] * 2, ["2"] * 2)
    assert ("Muller + Sohne GmbH " + "s" * 50) in found(content, "Nm")

    # A rejection does not alter a file that the bank may have.
    expect(books.api.do(f"/v1/payouts/{payouts[0]['id']}/reject"), 201)
    assert books.api.run("settle", "--again", settlement["id"], "--out", tmp_path / "again").returncode == 0
    assert books.api.get(f"/v1/settlements/{settlement['id']}/files/{file['name']}").text == content
    assert [(tmp_path / name / file["name"]).read_text() for name in ("first", "again")] == [content] * 2


@needs_samples
@pytest.mark.parametrize("version", ["09", "03"])
def test_files_fit_the_schema(office, version):
    schema = etree.XMLSchema(etree.parse(SAMPLES / "xsd" / f"pain.001.001.{version}.xsd"))
    euros, mixed, dinars = Books(office), Books(office), Books(office, "KWD")
    expect(office.patch(f"/v1/bank-accounts/{dinars.bank}", json={"iban": None, "number": "12/34"}), 200)
    expect(office.patch(f"/v1/bank-accounts/{mixed.bank}", json={"bic": "cobadeffxxx"}), 200)
    for books in (euros, mixed, dinars):
        books.capture(books.merchant(name="東京 Café", iban="nl91 abna 0417 1643 00", bic="ABNANL2A"), 1_234)
    mixed.capture(mixed.merchant(iban=None, number="000 123", bic="CHASUS33"), 1)
    settlement = euros.settle(pain_version=version)
    for books in (euros, mixed, dinars):
        [file] = books.files(settlement)
        schema.assertValid(etree.fromstring(file["content"].encode()))
        assert ("SEPA" in found(file["content"], "Cd")) == (books is not dinars)


@pytest.mark.parametrize(("currency", "amount", "text"), [("JPY", 80, "80"), ("KWD", 1_234, "1.234")])
def test_a_currency_without_cents_keeps_its_value_in_the_file_and_the_statement(
    office, currency, amount, text
):
    books = Books(office, currency)
    payout = books.payout(amount)
    [file] = books.files({"id": payout["settlement"]})
    assert found(file["content"], "InstdAmt") == [text]
    statement = books.statement(Booking(-amount, payout["end_to_end_id"]))
    assert f">{text}</Amt>" in statement
    expect(books.upload(statement), 201, matched=1)


def test_no_file_leaves_a_database_whose_standby_cannot_confirm_it(books, tmp_path):
    settlement = books.payout(100)["settlement"]
    assert books.files({"id": settlement})
    variables = books.api.variables | {"HOLDS_DURABILITY": "replicated"}
    done = run_holds(variables, "settle", "--again", settlement, "--out", tmp_path)
    assert (done.returncode, "standby" in done.stderr, list(tmp_path.iterdir())) == (1, True, [])
