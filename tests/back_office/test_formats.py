from datetime import date
from pathlib import Path

import pytest
from holds.reconciliation.formats import FILE_BYTES_MAX, FileError, ReadOptions, check_size, read_file

FILES = Path(__file__).with_name("files")
CAMT = (FILES / "statement.xml").read_text("utf-8")
CLEAN = [(date(2024, 6, 28), 125_000), (date(2024, 7, 1), -31_045), (date(2024, 7, 15), -450)]


def read(text, **options):
    return read_file(text.encode() if isinstance(text, str) else text, ReadOptions(**options))


def test_camt053():
    contents = read(CAMT)
    [statement] = contents.statements
    assert (statement.opening, statement.closing, statement.gap) == (-1_000, -3_850, 0)
    batch, back = statement.entries
    parts = [(part.amount, part.end_to_end_id, part.batch_id) for part in batch.parts]
    assert parts == [(-1_000, "ONE", "BATCH-1"), (-2_000, "TWO", "BATCH-1")]
    assert (back.amount, back.kind, back.end_to_end_id) == (150, "return", "THREE")
    assert (back.booked_on, back.counterparty) == (date(2024, 7, 1), "Zoë Müller")
    assert "PDNG" in contents.warnings[0]


def test_amounts_in_no_currency_need_the_option():
    with pytest.raises(FileError, match="option currency"):
        read(text := CAMT.replace("EUR", "XXX"))
    assert read(text, currency="eur").statements == read(CAMT).statements


def test_a_statement_starts_after_its_opening_balance_however_late_its_first_entry():
    text = CAMT.replace("</Bal>", "<Dt><Dt>2024-05-31</Dt></Dt></Bal>", 1)
    assert read(text).statements[0].starts_on == date(2024, 6, 1)


def test_a_batch_whose_details_do_not_add_up_stays_one_entry():
    batch = read(CAMT.replace(">20.00<", ">19.00<")).statements[0].entries[0]
    assert (batch.amount, batch.parts, batch.covered_ids) == (-3_000, (), ("ONE", "TWO"))


@pytest.mark.parametrize(
    "data",
    [
        CAMT.replace(' xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.04"', "").encode(),
        CAMT.replace("<Sts>BOOK</Sts>", "<Sts><Cd>BOOK</Cd></Sts>").replace(".001.04", ".001.10").encode(),
        CAMT.replace("UTF-8", "UTF-16").encode("utf-16"),
        CAMT.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        CAMT.encode("utf-8-sig"),
        CAMT.replace(' Ccy="EUR"', "").replace("</Acct>", "<Ccy>EUR</Ccy></Acct>").encode(),
    ],
    ids=["no namespace", "version 10", "UTF-16", "Latin-1", "BOM", "currency on the account"],
)
def test_camt053_as_other_banks_write_it(data):
    assert read(data).statements == read(CAMT).statements


@pytest.mark.parametrize(
    "text",
    [
        (FILES / "bank.csv").read_text("utf-8"),
        (FILES / "bank-two-columns.csv").read_text("utf-8"),
        "\ufeffKontoauszug Juli\r\n\r\nBUCHUNGSTAG;Betrag (EUR)\r\n28.06.2024;1.250,00\r\n;\r\n"
        "01.07.2024;-310,45\r\n15.07.2024;-4,5\r\n",
        'date\tamount\n"Jul 15, 2024"\t(€4.50)\n1 July 2024\t310.45-\n28-Jun-24\t"€1,250.00"\nTotal\t935.05',
        "Date,Amount,D/C,Ccy\n06/28/2024,1250,C,eur\n07/01/2024,310.45,D,eur\n07/15/2024,4.50,D,eur",
        "Buchungstag;Betrag;Waehrung;Info\n16.07.24;-9,00;EUR;Umsatz vorgemerkt\n"
        "15.07.24;-4,50;EUR;Umsatz gebucht\n01.07.24;-310,45;EUR;Umsatz gebucht\n28.06.24;1250;EUR;",
    ],
    ids=["clean", "two columns", "German", "newest first", "American", "with a pending row"],
)
def test_a_bank_csv_as_people_save_it(text):
    [statement] = read(text).statements
    assert [(entry.booked_on, entry.amount) for entry in statement.entries] == CLEAN
    assert statement.currency == "EUR"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("options", [{}, {"encoding": "cp1252"}])
def test_a_byte_order_mark_settles_the_encoding(encoding, options):
    text = "Date\tAmount (EUR)\tText\r\n2024-07-01\t1.50\tZoë"
    assert read(f"\ufeff{text}".encode(encoding), **options).statements == read(text).statements


def test_a_running_balance_gives_the_opening_and_shows_a_missing_row():
    lines = (FILES / "bank.csv").read_text("utf-8").splitlines()
    [whole], [cut] = (read("\n".join(some)).statements for some in (lines, lines[:2] + lines[3:]))
    assert (whole.opening, whole.closing, whole.gap, cut.gap) == (100_000, 193_505, 0, -31_045)


@pytest.mark.parametrize(
    ("row", "option", "value", "expected"),
    [
        ("03/04/2024;5.00", "date_order", "dmy", (date(2024, 4, 3), 500)),
        ("03/04/2024;5.00", "date_order", "mdy", (date(2024, 3, 4), 500)),
        ("2024-03-04;1,230", "decimal_mark", "point", (date(2024, 3, 4), 123_000)),
        ("2024-03-04;1,230", "decimal_mark", "comma", (date(2024, 3, 4), 123)),
    ],
)
def test_what_is_ambiguous_names_its_row_and_the_option_that_settles_it(row, option, value, expected):
    text = f"Date;Amount (EUR)\n{row}"
    with pytest.raises(FileError, match=f"row 2: .*ambiguous.*{option}={value}"):
        read(text)
    [entry] = read(text, **{option: value}).statements[0].entries
    assert (entry.booked_on, entry.amount) == expected


REFUSED = {
    "DOCTYPE": CAMT.replace("<Document", '<!DOCTYPE d [<!ENTITY e "e">]><Document'),
    "camt.052": CAMT.replace("BkToCstmrStmt", "BkToCstmrAcctRpt"),
    "camt.054": CAMT.replace("BkToCstmrStmt", "BkToCstmrDbtCdtNtfctn"),
    "cut short": CAMT[:-40],
    "more decimals": CAMT.replace("1.500", "1.505"),
    "CdtDbtInd is missing": CAMT.replace("<CdtDbtInd>CRDT</CdtDbtInd><RvslInd>", "<RvslInd>"),
    "date 9999-12-31": "Date,Amount (EUR)\n9999-12-31,1.00",
    "Excel": b"PK\x03\x04",
    "option encoding": "Date,Amount,Name\n2024-07-01,1.00,Zoë".encode("cp1252"),
    "option currency": "Date,Amount\n2024-07-01,1.00",
    "option columns": "Day,Sum\n2024-07-01,1.00",
    "more cells than headings": "Date,Amount (EUR)\n2024-07-01,1,250.00",
    "lost digits": "Date,Amount (EUR)\n2024-07-01,1.25E+03",
    "quotes do not pair": 'Date,Amount (EUR),Memo\n2024-07-01,1.00,"a\n2024-07-02,2.00,b',
    "option debit_sign": (FILES / "marqeta.csv").read_text("utf-8"),
    "2 rows with the id": (FILES / "stripe.json").read_text("utf-8") * 2,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(FileError, match=cause):
        read(REFUSED[cause])


def test_a_placeholder_for_a_date_in_camt053_is_left_out_with_a_warning():
    contents = read(CAMT.replace("2024-07-01", "0001-01-01"))
    assert "'0001-01-01' is not a date and was left out" in contents.warnings
    assert {entry.booked_on for entry in contents.statements[0].entries} == {None}


def test_an_oversize_file_is_refused_by_its_size_alone():
    check_size(FILE_BYTES_MAX)
    with pytest.raises(FileError, match="size limit"):
        check_size(FILE_BYTES_MAX + 1)


@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("stripe.json", {}, [("ipi_1", 125_000, 0, 0), ("ipi_2", -1_045, 0, 0)]),
        ("lithic.json", {}, [("payment-1", 125_000, -250, 5)]),
        ("adyen.csv", {}, [("TX1", 125_000, 0, 0), ("TX2", -1_045, 0, 0)]),
        ("marqeta.csv", {"debit_sign": "positive"}, [("core-a", 125_000, 0, 45), ("core-b", -1_045, 0, 0)]),
        (
            "report.csv",
            {"debit_sign": "positive", "processor": "acme"},
            [("A1", 125_000, -250, 5), ("A2", -1_045, 2, 0)],
        ),
    ],
)
def test_in_every_report_a_purchase_is_owed_by_the_programme(name, options, rows):
    report = read((FILES / name).read_bytes(), **options).report
    assert [(row.transaction_id, row.gross, row.interchange, row.fees) for row in report.rows] == rows
    assert report.rows[0].report_date == date(2024, 6, 28)


def test_ids_that_a_spreadsheet_took_for_numbers():
    report = "transaction_token,account_group,post_date,currency,amount\n{},Purchase,2024-07-01,USD,1.00"

    def core_token(token, *pairs):
        token_map = "\n".join(["transaction_token;core_api_transaction_token", *pairs]).encode()
        contents = read_file(report.format(token).encode(), ReadOptions(debit_sign="positive"), token_map)
        return contents.report.rows[0].transaction_id

    assert core_token("101.0", "101;a") == core_token("101", "101,00;a", "101;a") == "a"
    with pytest.raises(FileError, match="row 2: .*lost digits"):
        core_token("1.23457E+15", "1.23457E+15;a")
    with pytest.raises(FileError, match="token map: row 3: .*two different"):
        core_token("101", "101;a", "101;b")
    with pytest.raises(FileError, match="token map lacks 1 .*accept_gap"):
        core_token("101", "102;b")


def test_only_a_fee_may_have_no_amount():
    text = "Id,Type,Date,Currency,Amount,Fees\nA1,{},2024-07-01,EUR,,0.05"
    assert read(text.format("Monthly fee"), processor="acme", debit_sign="positive").report.rows[0].net == 5
    with pytest.raises(FileError, match="row 2: the amount is empty"):
        read(text.format("purchase"), processor="acme", debit_sign="positive")
