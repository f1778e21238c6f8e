"""A cardholder, and a processor that sends what a test gives it."""

import json

from holds.settings import Settings
from holds.simulator import PAYMENTS, play, send, steps

from tests.support import expect

FUNDS = 10_000
CARD_PROCESSORS = ["stripe", "lithic", "marqeta", "adyen"]

# The second of each pair is being rotated out.
CREDENTIALS = {
    "LITHIC_SECRET": "whsec_bGl0aGljLW5ldy1zZWNyZXQ=,bGl0aGljLW9sZC1zZWNyZXQ=",
    "MARQETA_BASIC": "gateway:a-new:password-of-length,hooks:an-old-password-of-length",
    "MARQETA_SECRET": "a-new-signing-secret-for-tests,an-old-signing-secret-for-tests",
    "ADYEN_SECRET": f"{'A1' * 32},{'b2' * 32}",
    "ADYEN_BASIC": "adyen:new-password,adyen:old-password",
    "GENERIC_SECRET": "whsec_Z2VuZXJpYy1uZXctc2VjcmV0,whsec_Z2VuZXJpYy1vbGQtc2VjcmV0",
}


class Holder:
    def __init__(self, api, processor, funds=FUNDS, currency="USD", **card):
        self.api, self.processor, self.funds, self.currency = api, processor, funds, currency
        self.settings = Settings(api.variables)
        self.account = api.account(funds, currency)
        self.card = api.card(self.account, **card)

    def payment(self, **options):
        return PAYMENTS[self.processor](self.settings, self.card, self.currency, **options)

    def play(self, lifecycle, **options):
        return list(play(self.api, self.payment(**options), steps(lifecycle)))

    def post(self, endpoint, body):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        return send(self.api, PAYMENTS[self.processor].signed(self.settings, endpoint, body))

    def ask(self, body, status=200):
        return expect(self.post("authorize", body), status)

    def tell(self, body):
        """The balances after an event."""
        expect(self.post("events", body), 200)
        return self.balances

    @property
    def balances(self):
        """Held, and the change to the posted balance."""
        posted, held = self.api.balance(self.account)
        return held, posted - self.funds

    def parked(self, mentioning=None):
        waiting = self.api.all("/v1/inbox", processor=self.processor)
        return [item for item in waiting if (mentioning or self.card) in json.dumps(item["body"])]

    def exceptions(self):
        return [row["reason"] for row in self.api.all("/v1/exceptions", account=self.account)]

    def patch(self, **fields):
        expect(self.api.patch(f"/v1/accounts/{self.account}", json=fields), 200)
