"""Lists: filters, and pages that never skip or repeat a row."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from tests.support import expect, fresh, from_now, session


def test_every_combination_of_filters_equals_a_plain_filter(api):
    chance = random.Random(2)
    accounts, merchants = [api.account(10**6), api.account(3000)], [fresh(), fresh()]
    commands = []
    for _ in range(300):
        id, merchant = fresh(), chance.choice([None, *({"id": each} for each in merchants)])
        hold = {"id": id, "account": chance.choice(accounts), "amount": 100, "currency": "USD"}
        expiry = from_now(days=chance.choice([-1, 1, 1, 1]))
        commands.append({"op": "authorize", **hold, "merchant": merchant, "expires_at": expiry})
        if action := chance.choice([None, {"op": "capture"}, {"op": "void"}, {"op": "void", "amount": 1}]):
            commands.append(action | {"hold": id})
    api.batch(*commands)
    ours = [hold for hold in api.all("/v1/holds", limit=1000) if hold["account"] in accounts]
    assert [hold["id"] for hold in ours] == [command["id"] for command in commands if "id" in command]
    statuses = {hold["status"] for hold in ours}
    assert statuses == {"open", "captured", "voided", "expired", "declined"}

    for account, merchant, status in product([None, *accounts], [None, *merchants], [None, *statuses]):
        query = {"account": account, "merchant": merchant, "status": status}
        if account or merchant:
            assert api.all("/v1/holds", limit=17, **{k: v for k, v in query.items() if v}) == [
                hold
                for hold in ours
                if account in (None, hold["account"])
                and status in (None, hold["status"])
                and merchant in (None, (hold["merchant"] or {}).get("id"))
            ]


def test_a_statement_is_the_same_in_pages_of_any_size(api):
    a = api.account(100)
    expect(api.do(f"{api.hold(a, 60)}/capture", amount=45), 201)
    lines = api.all(f"/v1/accounts/{a}/entries")
    assert [(line["balance"], line["amount"], line["posted"], line["available"]) for line in lines] == [
        ("available", 100, 100, 100),
        ("available", -60, 100, 40),
        ("held", 60, 100, 40),
        ("available", 15, 55, 55),
        ("held", -60, 55, 55),
    ]
    for limit in range(1, 6):
        assert api.all(f"/v1/accounts/{a}/entries", limit=limit) == lines


def test_pages_neither_skip_nor_repeat_while_writes_go_on(api):
    ref, accounts = fresh(), [api.account() for _ in range(4)]

    def write(account):
        for _ in range(40):
            expect(api.do("/v1/deposits", account=account, amount=1, currency="USD", external_ref=ref), 201)

    with ThreadPoolExecutor(len(accounts)) as threads:
        writers, readings = [threads.submit(write, account) for account in accounts], []
        while not readings or not all(writer.done() for writer in writers):
            readings.append(api.all("/v1/transactions", external_ref=ref, limit=7))
    everything = api.all("/v1/transactions", external_ref=ref)
    assert len({row["id"] for row in everything}) == 160
    assert all(reading == everything[: len(reading)] for reading in readings)


def test_a_list_does_not_end_early_behind_a_slow_writer(api):
    ref, merchant = fresh(), f"merchant:{api.merchant()}"
    lists = {"/v1/transactions": {"external_ref": ref}, f"/v1/accounts/{merchant}/entries": {}}

    def deposit(amount):
        expect(api.do("/v1/deposits", account=merchant, amount=amount, currency="USD", external_ref=ref), 201)

    deposit(1)
    with session(api.database) as writer:
        writer("BEGIN")
        writer("SELECT take_id_block()")
        deposit(2)
        pages = {path: expect(api.get(path, params=query), 200) for path, query in lists.items()}
    for path, page in pages.items():
        assert len(page["data"]) == 1 and page["next"]
        assert page["data"] + api.all(path, **lists[path], after=page["next"]) == api.all(path, **lists[path])


def test_holds_of_a_status_come_once_each_in_the_order_in_which_they_reached_it(api):
    account = api.account(1_000)
    first, second, revived = (api.hold(account, 100) for _ in range(3))
    for hold in (second, revived, first):
        expect(api.do(f"{hold}/void"), 201, status="voided")
    expect(api.do(f"{second}/void", force=True), 201, status="voided")
    expect(api.do(f"{revived}/capture", amount=1, force=True), 201, status="captured")
    listed = [hold["id"] for hold in api.all("/v1/holds", status="voided") if hold["account"] == account]
    assert [f"/v1/holds/{id}" for id in listed] == [second, first]
