"""`holds import`: what it reads, what it refuses, and that it is safe to repeat."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from holds.cli import main

from tests.support import expect, fresh, sql

AS_OF = "2024-07-01T00:00:00Z"


@pytest.fixture
def run(api, tmp_path):
    """Imports files given as text, in which @ stands for a prefix of this test's own."""
    prefix = fresh("p")

    def run(*arguments, as_of=AS_OF, **files):
        for kind, text in files.items():
            (tmp_path / f"{kind}.csv").write_text(text.replace("@", prefix), newline="")
            arguments += (f"--{kind}", str(tmp_path / f"{kind}.csv"))
        arguments += ("--as-of", as_of) if as_of else ()
        result = CliRunner().invoke(main, ["import", *arguments], env=api.variables, catch_exceptions=False)
        return result.exit_code, result.output.replace(prefix, "@")

    run.p = prefix
    return run


PROGRAMME = {
    "accounts": "id,currency,balance,credit_limit,status,metadata\n"
    '@ann,USD,1250.50,100.00,,"{""crm"": 7}"\n@bob,usd,-20.00,,Frozen,\n@kei,JPY,5000,,,\n',
    "merchants": "id,currency,name,fee_bps,fee_fixed,balance\n@inn,USD,Total,150,0.10,300.00\n",
    "balances": "account,balance\n",
    "cards": "token,account,status,daily,blocked_mccs,blocked_countries\n"
    '@c1,@ann,,500.00,"7995, 742",NA\n@c2,@kei,blocked,3000,,\n',
    "holds": "id,processor,card,account,amount,merchant_id,mcc\n"
    "@h1,,,@ann,40.00,@inn,7011\n@h2,Stripe,@c1,,1.00,,5542\n",
}


def test_a_programme_moves_in(api, run):
    status, output = run("--json", **PROGRAMME)
    assert status == 0, output
    summary, p = json.loads(output), run.p
    new = {kind: count["new"] for kind, count in summary["counts"].items()}
    assert new == {"accounts": 3, "merchants": 1, "balances": 4, "cards": 2, "holds": 2}
    assert summary["customer_balances"] == {"USD": 123050, "JPY": 5000}
    assert (summary["held"], summary["other_balances"]) == ({"USD": 4100}, {"USD": 30000})

    assert [api.balance(p + name) for name in ("ann", "bob", "kei")] == [
        (125050, 4100),
        (-2000, 0),
        (5000, 0),
    ]
    assert api.balance(f"{p}ann", at=AS_OF) == (125050, 4100)
    expect(api.get(f"/v1/accounts/{p}ann"), 200, credit_limit=10000, metadata={"crm": 7})
    expect(api.get(f"/v1/accounts/{p}bob"), 200, status="frozen", currency="USD")
    expect(api.get(f"/v1/merchants/{p}inn"), 200, name="Total", fee_bps=150, fee_fixed=10)
    controls = {"daily": 50000, "blocked_mccs": ["7995", "0742"], "blocked_countries": ["NA"]}
    expect(api.get(f"/v1/cards/{p}c1"), 200, controls=controls)
    expect(api.get(f"/v1/cards/{p}c2"), 200, status="blocked", controls={"daily": 3000})
    expect(api.get(f"/v1/holds/stripe:{p}h2"), 200, held=100, card=f"{p}c1")

    expect(api.do(f"/v1/holds/{p}h1/capture", amount=3500), 201, status="captured")
    assert api.balance(f"{p}ann") == (121550, 100)
    expect(api.get(f"/v1/merchants/{p}inn/balance"), 200, payable=33500)


def test_repeating_it_changes_nothing_even_after_later_changes(api, run):
    assert run(**PROGRAMME)[0] == 0
    expect(api.do(f"/v1/holds/{run.p}h1/capture"), 201)
    expect(api.patch(f"/v1/accounts/{run.p}bob", json={"status": "active"}), 200)
    status, output = run("--json", **PROGRAMME)
    assert status == 0, output
    assert not any(count["new"] for count in json.loads(output)["counts"].values())
    assert api.balance(f"{run.p}ann") == (121050, 100)
    expect(api.get(f"/v1/accounts/{run.p}bob"), 200, status="active")

    for changed in (
        {"as_of": "2024-07-02T00:00:00Z"},
        {"accounts": PROGRAMME["accounts"].replace(".50", ".51")},
    ):
        status, output = run(**PROGRAMME | changed)
        assert status == 1 and "row 2, column balance: @ann was imported with another" in output
    status, output = run(holds=PROGRAMME["holds"].replace("40.00", "41.00"))
    assert status == 1 and "row 2, column id: the hold @h1 exists" in output


def test_it_can_be_done_in_stages(api, run):
    accounts, cards = "id,currency\n@a,EUR\n@b,EUR\n", "token,account\n@c,@a\n"
    assert run(accounts=accounts, cards=cards, as_of=None)[0] == 0
    holds = "id,processor,card,amount\n@h,stripe,@c,5.00\n"
    assert "column card: @a has no opening balance" in run(holds=holds)[1]
    assert run(accounts=accounts, balances="account,balance\n@a,9.99\n")[0] == 0
    assert run(holds=holds)[0] == 0
    assert api.balance(f"{run.p}a") == (999, 500)
    late = {"account": f"{run.p}b", "amount": 1, "currency": "EUR", "occurred_at": "2024-06-30T23:59:59Z"}
    expect(api.do("/v1/deposits", **late), 409, code="before_import")
    expect(api.do("/v1/deposits", **late | {"occurred_at": AS_OF}), 201)


def test_a_dry_run_shows_the_totals_and_writes_nothing(api, run):
    status, output = run("--dry-run", **PROGRAMME)
    assert status == 0 and "1,230.50" in output and "nothing was written" in output
    expect(api.get(f"/v1/accounts/{run.p}ann"), 404)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('\ufeffAccount ID;Currency;Opening Balance\r\n@a;EUR;"1.234,50 €"\r\n', ()),
        ("Customers at 1 July\n\nid\tcurrency\tbalance\n @a \tEUR\t1,234.50\n\nTotal\tEUR\t1,234.50\n", ()),
        ("id,currency,balance\n@a,EUR,123450\nExported by the old system\n", ("--units", "minor")),
        ("id,currency,balance,Colour\n@a,EUR,1234.5,red\n", ("--skip-column", "colour")),
    ],
)
def test_files_as_people_save_them(api, run, text, arguments):
    status, output = run("--json", *arguments, accounts=text)
    assert status == 0, output
    assert json.loads(output)["customer_balances"] == {"EUR": 123450}
    assert api.balance(f"{run.p}a") == (123450, 0)


GOOD = "id,currency,balance\n@ok,USD,1.00\n"
HOLD = "id,processor,account,amount,expires_at\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"accounts": GOOD + "@a,USD,lots\n"},
            "accounts.csv: row 3, column balance: 'lots' is not an amount",
        ),
        ({"accounts": GOOD + "@a,USD,\n"}, "row 3, column balance: it is empty"),
        ({"accounts": GOOD + "@a,JPY,1.50\n"}, "row 3, column balance: 1.50 has more decimals"),
        ({"accounts": GOOD + "@a,USD,€1.50\n"}, "row 3, column balance: '€1.50' is marked as another"),
        ({"accounts": GOOD + "@a,XYZ,1.00\n"}, "row 3, column currency"),
        ({"accounts": GOOD + "1.2E+11,USD,1.00\n"}, "row 3, column id: an id is"),
        ({"accounts": GOOD + ",USD,1.00\n"}, "row 3, column id: it is empty"),
        ({"accounts": GOOD + "@ok,USD,1.00\n"}, "row 3, column id: @ok is given twice"),
        ({"accounts": GOOD + "@a,USD,1,234.00\n"}, "row 3: there are more cells than headings"),
        (
            {"accounts": "id,currency,balance\n@ok,USD,1250\n"},
            "row 2, column balance: every amount is a whole",
        ),
        ({"accounts": 'id,currency,balance\n@ok,USD,"1,250"\n'}, "ambiguous; set --decimal-mark=point"),
        ({"accounts": "id,currency,balanse\n@ok,USD,1.00\n"}, "the column 'balanse'"),
        (
            {"accounts": "id,currency,balance,status\n@ok,USD,1.00,closed\n"},
            "a closed account must be at zero",
        ),
        ({"merchants": "id,currency,iban\n@m,EUR,DE00123\n"}, "merchants.csv: row 2, column iban"),
        (
            {"balances": "account,balance\n@ok,2.00\n"},
            "balances.csv: row 2, column balance: @ok is given twice",
        ),
        ({"cards": "token,account\n@c,@nobody\n"}, "cards.csv: row 2, column account: there is no account"),
        (
            {"cards": "token,account\n4242424242424242,@ok\n"},
            "row 2, column token: `token` holds a card number",
        ),
        ({"cards": "token,account,daily\n@c,@ok,-1.00\n"}, "row 2, column daily"),
        ({"holds": "id,account,amount\n@h,@ok,1.00\n"}, "holds.csv: row 1: no column for processor"),
        ({"holds": HOLD + "@h,strype,@ok,1.00,\n"}, "row 2, column processor"),
        ({"holds": HOLD + "@h,,@ok,0.00,\n"}, "row 2, column amount"),
        (
            {"holds": HOLD + "@h,,@ok,1.00,2024-07-09 10:00\n"},
            "row 2, column expires_at: write the time with",
        ),
    ],
)
def test_a_bad_file_is_refused_whole(api, run, files, message):
    status, output = run(**{"accounts": GOOD} | files)
    assert status == 1 and message in output and "4242 4242" not in output and "42424242" not in output
    assert not sql(api.database, "SELECT FROM ledger_account WHERE strpos(name, $1) > 0", run.p)


def test_several_faults_are_listed_at_once(run):
    output = run(accounts=GOOD + "a b,USD,1.00\n@a,US,1.00\n")[1]
    assert "row 3, column id" in output and "row 4, column currency" in output


def test_balances_need_a_time_and_an_unused_account(api, run):
    assert "with --as-of" in run(accounts=GOOD, as_of=None)[1]
    assert "in the future" in run(accounts=GOOD, as_of="2990-01-01T00:00:00Z")[1]
    assert "already has entries" in run(balances=f"account,balance\n{api.account(100)},1.00\n")[1]


def test_the_manuals_example(serve, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "importing.md").read_text()
    for name, text in re.findall(r"`(\w+\.csv)`:\n\n```csv\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    api = serve()
    done = api.run(*re.search(r"^holds (import .*)", page, re.MULTILINE)[1].split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (api.balance("alice"), api.balance("bob")) == ((125050, 24000), (-2000, 1250))


def test_a_balances_file_without_rows_opens_nothing_at_zero(api, run):
    status, output = run(accounts="id,currency\n@ann,USD\n", balances="account,balance\n")
    assert status == 1 and "balances.csv has no rows" in output
    expect(api.get(f"/v1/accounts/{run.p}ann"), 404)


def test_a_currency_that_is_spelt_out_is_named_as_the_fault(run):
    assert "row 2, column currency: it is not an ISO 4217" in run(accounts="id,currency\n@ann,Euro\n")[1]
