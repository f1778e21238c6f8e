"""The contention tests' own check. CI runs the scenarios themselves, with `./run load --short`."""

import subprocess
import sys
from pathlib import Path

from loadtests.contention.books import Books, check
from loadtests.contention.scenarios import CURRENCY, Cast, Scenario, seed
from tests.support import expect, fresh, sql

SCENARIO = Scenario("One payment", (), funds=1_000)


def load(api, tmp_path, *arguments):
    command = [sys.executable, "-m", "loadtests.contention", "--short", "--url", api.url, "--out", tmp_path]
    root = Path(__file__).parents[1]
    return subprocess.run([*command, *arguments], env=api.variables, cwd=root, capture_output=True, text=True)


def test_a_wrong_cent_fails_the_check(api):
    cast = Cast(fresh("load"), 1, 1)
    account, merchant = cast.account(0), cast.merchant(0)
    seed(api, SCENARIO, cast)
    hold = api.hold(account, 300, currency=CURRENCY, merchant={"id": merchant})
    expect(api.do(f"{hold}/capture", amount=100, final=False), 201)
    right = {"posted": {account: -100}, "held": {account: 200}, "owed": {merchant: 100}, "answers": 2}

    def faults(**changed):
        return check(api, SCENARIO, cast, Books(**right | changed), wait_s=0)

    assert faults() == []
    assert faults(posted={account: -101}) == [
        f"{account}: the clients make posted and held (899, 200), and the ledger (900, 200)."
    ]
    assert (
        len(faults(held={account: 199})) == len(faults(owed={merchant: 101})) == len(faults(answers=0)) == 1
    )

    # An overdraft counts even if it is made good.
    expect(api.do("/v1/withdrawals", account=account, amount=701, currency=CURRENCY, force=True), 201)
    expect(api.do("/v1/deposits", account=account, amount=701, currency=CURRENCY), 201)
    assert faults() == [f"{account} was overdrawn, to -1."]


def test_workers_against_a_deployment_and_a_ledger_that_does_not_verify(serve, tmp_path):
    api = serve()
    done = load(api, tmp_path, "hot-account", "--workers", "2")
    assert done.returncode == 0 and "right to the cent" in done.stdout, done.stdout + done.stderr
    assert "authorize" in (tmp_path / "hot-account.html").read_text()

    api.hold(api.account(100), 50)
    sql(api.database, "DELETE FROM open_hold")
    done = load(api, tmp_path, "transfers")
    assert done.returncode == 1 and "holds verify: FAILED" in done.stdout, done.stdout + done.stderr
    assert "holds verify: FAILED" in (tmp_path / "index.html").read_text()
