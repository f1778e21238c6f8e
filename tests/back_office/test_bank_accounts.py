from tests.support import expect, fresh

IBAN = "DE89370400440532013000"


def test_a_bank_account_is_created_once_and_its_opening_balance_follows_a_change(api):
    id = fresh("bank")
    fields = {"id": id, "currency": "eur", "iban": IBAN, "opening_balance": 5_000}
    for _ in range(2):
        expect(api.do("/v1/bank-accounts", **fields), 201, currency="EUR", pain_version="09")
    assert api.balance(f"bank:{id}") == (-5_000, 0)
    expect(api.do("/v1/bank-accounts", **fields | {"opening_balance": 1}), 409, code="already_exists")

    expect(api.patch(f"/v1/bank-accounts/{id}", json={"opening_balance": -200}), 200, opening_balance=-200)
    assert api.balance(f"bank:{id}") == (200, 0)
    expect(api.get(f"/v1/bank-accounts/{id}"), 200, iban=IBAN)
    assert id in [each["id"] for each in api.all("/v1/bank-accounts")]


def test_bad_bank_details_are_refused_by_name(api):
    for path, field, fields in (
        ("bank-accounts", "iban", {}),
        ("bank-accounts", "iban", {"iban": "DE89370400440532013001"}),
        ("bank-accounts", "number", {"number": "<1>"}),
        ("bank-accounts", "bic", {"iban": IBAN, "bic": "nope"}),
        ("merchants", "cutoff", {"cutoff": "17:00+02:00"}),
        ("merchants", "time_zone", {"time_zone": "Mars/Olympus"}),
    ):
        problem = expect(api.do(f"/v1/{path}", id=fresh(), currency="EUR", **fields), 400)
        assert field in problem["detail"]


def test_no_request_can_move_suspense_the_reserve_or_payouts_in_transit(api):
    account = api.account(100, "EUR")
    for name in ("suspense", "reserve", "payouts"):
        fields = {"source": account, "destination": f"system:{name}:EUR", "amount": 1, "currency": "EUR"}
        expect(api.do("/v1/transfers", **fields), 400)
