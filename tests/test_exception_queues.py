"""Overdrawn accounts and disputable captures are read from queues, which keep only what is still open."""

from holds.jobs.overdrafts import forget_repaid
from holds.node import open_node
from holds.settings import Settings

from tests.support import expect, fresh, sql, wait


def force(api, account, amount, id=None):
    id = id or fresh("stray")
    body = {"account": account, "amount": amount, "currency": "USD", "force": True}
    expect(api.do(f"/v1/holds/{id}/capture", **body), 201)
    return id


def overdrawn(api):
    lines = api.get("/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("holds_overdrawn_accounts "))


def queued_accounts(api):
    rows = sql(api.database, "SELECT name FROM overdraft JOIN ledger_account ON id = account_id")
    return {name for (name,) in rows}


def test_an_overdraft_counts_until_it_is_made_good_and_is_then_forgotten(serve):
    api = serve()
    repaid, owing, within = api.account(), api.account(), api.account(credit_limit=500)
    cut = api.account(credit_limit=500)
    for account in (repaid, owing, owing, within, cut):
        force(api, account, 100)
    assert overdrawn(api) == 2
    expect(api.do("/v1/deposits", account=repaid, amount=100, currency="USD"), 201)
    assert overdrawn(api) == 1
    expect(api.patch(f"/v1/accounts/{within}", json={"credit_limit": 100}), 200)
    expect(api.patch(f"/v1/accounts/{cut}", json={"credit_limit": 99}), 200)
    assert overdrawn(api) == 2

    async def forget():
        async with open_node(Settings(api.variables)) as node:
            await forget_repaid(node)

    wait(forget())
    assert queued_accounts(api) == {owing, cut}
    force(api, repaid, 1)
    assert overdrawn(api) == 3

    sql(api.database, "DELETE FROM overdraft")
    assert api.run("rebuild").returncode == 0
    assert (queued_accounts(api), overdrawn(api)) == ({owing, cut, repaid}, 3)


def test_a_capture_leaves_the_queue_once_it_is_explained(serve):
    api = serve()
    account = api.account(10_000)
    stray, late, linked = (force(api, account, 100) for _ in range(3))
    expect(api.authorize(account, 100, id=late, force=True), 201)
    hold = expect(api.authorize(account, 100), 201)["id"]
    expect(api.do(f"/v1/unmatched-captures/{linked}/link", hold=hold), 201)
    body = {"account": account, "amount": 100, "currency": "USD", "force": True}
    api.batch({"op": "capture", "hold": "both"} | body, {"op": "authorize", "id": "both"} | body)
    excessive = force(api, account, 900, expect(api.authorize(account, 100), 201)["id"])

    def check():
        queued = sql(api.database, "SELECT hold_id FROM disputable JOIN exception USING (id) ORDER BY id")
        assert [id for (id,) in queued] == [stray, excessive]
        assert [each["hold"] for each in api.all("/v1/exceptions", disputable=True)] == [stray, excessive]
        assert [each["id"] for each in api.all("/v1/unmatched-captures")] == [stray]

    check()
    sql(api.database, "DELETE FROM disputable")
    sql(api.database, "INSERT INTO disputable SELECT id, dispute FROM exception WHERE hold_id = $1", late)
    assert api.run("rebuild").returncode == 0
    check()
