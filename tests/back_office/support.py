"""A bank account with merchants and a customer of its own."""

import secrets
from datetime import date

from holds.simulator.bank import statement
from schwifty import IBAN

from tests.support import expect, fresh

MERCHANT_IBAN = "NL91ABNA0417164300"
MONDAY = date(2024, 7, 1)


class Books:
    def __init__(self, api, currency="EUR"):
        self.api, self.currency, self.bank = api, currency, fresh("bank")
        self.iban = str(IBAN.generate("DE", "37040044", f"{secrets.randbelow(10**10):010}"))
        self.create("bank-accounts", id=self.bank, name="Programme", iban=self.iban)
        self.customer = api.account(10**9, currency)
        self.statements = self.balance = 0

    def create(self, collection, **fields):
        return expect(self.api.do(f"/v1/{collection}", currency=self.currency, **fields), 201)

    def merchant(self, **fields):
        defaults = {"id": fresh("merchant"), "iban": MERCHANT_IBAN, "bank_account": self.bank}
        return self.create("merchants", **defaults | fields)["id"]

    def capture(self, merchant, amount, **fields):
        """The path of the hold."""
        id = fresh("hold")
        fields |= {"account": self.customer, "currency": self.currency, "merchant": {"id": merchant}}
        expect(self.api.do(f"/v1/holds/{id}/capture", amount=amount, force=True, **fields), 201)
        return f"/v1/holds/{id}"

    def deposit(self, amount, **fields):
        return self.create("deposits", account=self.customer, amount=amount, **fields)["id"]

    def settle(self, **fields):
        return expect(self.api.do("/v1/settlements", **fields), 201)

    def payouts(self, merchant):
        return self.api.all("/v1/payouts", merchant=merchant)

    def paid(self, merchant):
        return [payout["amount"] for payout in self.payouts(merchant)]

    def payout(self, amount):
        """A payout to a new merchant."""
        self.capture(merchant := self.merchant(), amount)
        self.settle()
        return self.payouts(merchant)[0]

    def status(self, payout):
        return expect(self.api.get(f"/v1/payouts/{payout['id']}"), 200)["status"]

    def owed(self, merchant):
        """Payable, and in reserve."""
        body = expect(self.api.get(f"/v1/merchants/{merchant}/balance"), 200)
        return body["payable"], body["reserve"]

    def files(self, settlement):
        files = expect(self.api.get(f"/v1/settlements/{settlement['id']}/files"), 200)["data"]
        return [file for file in files if file["bank_account"] == self.bank]

    def statement(self, *bookings, day=MONDAY):
        """The account's next statement."""
        self.statements += 1
        pieces = statement(self.iban, self.currency, self.statements, day, self.balance, bookings)
        text = "".join(pieces)
        self.balance += sum(booking.amount for booking in bookings)
        return text

    def upload(self, content, **options):
        return self.api.post("/v1/statements", content=content, params=options)

    def reconcile(self, *bookings, day=MONDAY):
        return expect(self.upload(self.statement(*bookings, day=day)), 201)

    def items(self, status="open", account=None):
        return self.api.all("/v1/suspense/items", status=status, account=account or f"bank:{self.bank}")

    def act(self, item, action, **fields):
        return self.api.do(f"/v1/suspense/items/{item['id']}/{action}", **{"reason": "Checked"} | fields)

    def report(self):
        accounts = expect(self.api.get("/v1/reconciliation"), 200)["accounts"]
        return next(account for account in accounts if account["bank_account"] == self.bank)

    def posted(self, account):
        return self.api.balance(account)[0]


def carried(settlement, merchant):
    return [(c["amount"], c["reason"]) for c in settlement["carried_forward"] if c["merchant"] == merchant]
