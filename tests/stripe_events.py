"""Stripe Issuing's events, written out by hand, and their delivery."""

import json
import time

import stripe

from tests.support import STRIPE_SECRET, expect, fresh

CARDHOLDER = {"name": "Wilhelmina Quist", "email": "quist@example.com", "phone_number": "+15550100999"}
MERCHANT = {"network_id": "1234567890", "name": "Corner Shop", "category_code": "5411", "country": "US"}


def sign(body, secret=STRIPE_SECRET, age_s=0):
    """Stripe's own library makes the signature."""
    timestamp = int(time.time()) - age_s
    return f"t={timestamp},v1={stripe.WebhookSignature._compute_signature(f'{timestamp}.{body}', secret)}"


def post(api, event, endpoint=None, signature=None):
    body = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
    endpoint = endpoint or ("authorize" if is_request(event) else "events")
    headers = {"Stripe-Signature": sign(body) if signature is None else signature, "Authorization": ""}
    return api.post(f"/webhooks/stripe/{endpoint}", content=body, headers=headers)


def deliver(api, *events):
    """Sends each event, and returns the last answer."""
    return [expect(post(api, event), 200) for event in events][-1]


def is_request(event):
    return event["type"] == "issuing_authorization.request"


class Purchase:
    """One authorisation's events. All have the same `created`, which says nothing of their order."""

    def __init__(self, card, currency="usd"):
        self.card, self.currency, self.id = card, currency, fresh("iauth")
        self.hold, self.created = f"/v1/holds/stripe:{self.id}", int(time.time()) - 60
        self.history, self.captures, self.lines, self.amount, self.approved = [], [], [], 0, False

    def event(self, type, subject):
        envelope = {"id": fresh("evt"), "object": "event", "created": self.created, "livemode": False}
        return envelope | {"type": type, "api_version": "2024-06-20", "data": {"object": subject}}

    def _authorization(self, status, request=None):
        return {
            "id": self.id,
            "amount": self.amount,
            "approved": self.approved,
            "balance_transactions": list(self.lines),
            "card": {"id": self.card, "cardholder": CARDHOLDER},
            "currency": self.currency,
            "merchant_data": MERCHANT,
            "pending_request": request,
            "request_history": list(self.history),
            "status": status,
            "transactions": list(self.captures),
        }

    def request(self, amount, **fields):
        request = {"amount": amount, "currency": self.currency, "is_amount_controllable": False} | fields
        return self.event("issuing_authorization.request", self._authorization("pending", request))

    def decided(self, amount, approved=True):
        self.history.append({"amount": amount, "approved": approved, "reason": "webhook_timeout"})
        if len(self.history) > 1:
            return self.updated("pending", self.amount + amount * approved)
        self.approved = approved
        return self.updated("pending" if approved else "closed", amount, "created")

    def updated(self, status, amount=None, change="updated"):
        self.amount = self.amount if amount is None else amount
        left = self.amount + sum(capture["amount"] for capture in self.captures)
        held = max(left, 0) if status == "pending" else 0
        if line := -held - sum(line["amount"] for line in self.lines):
            self.lines.append({"id": fresh("txn"), "amount": line, "currency": self.currency})
        return self.event(f"issuing_authorization.{change}", self._authorization(status))

    def transaction(self, amount, type="capture", linked=True):
        subject = {"id": fresh("ipi"), "type": type, "amount": amount, "currency": self.currency}
        subject |= {"authorization": self.id if linked else None, "card": self.card, "created": self.created}
        subject |= {"merchant_data": MERCHANT, "cardholder": CARDHOLDER}
        if linked and type == "capture":
            self.captures.append(subject)
        return self.event("issuing_transaction.created", subject)

    def dispute(self, change, amount, status="won", **fields):
        subject = {"id": f"idp_{self.id}", "transaction": self.captures[0]["id"], "status": status}
        subject |= {"amount": amount, "currency": self.currency} | fields
        return self.event(f"issuing_dispute.{change}", subject)
