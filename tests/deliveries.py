"""Signed events from Stripe and Paystack, and what became of them."""

import hashlib
import hmac
import json
import time

from tests.support import PAYSTACK_SECRET, STRIPE_SECRET, expect, fresh


def stripe_event(type, /, livemode=False, **subject):
    created = int(time.time())
    return {
        "id": fresh("evt"),
        "type": type,
        "created": created,
        "livemode": livemode,
        "data": {"object": subject},
    }


def to_stripe(api, event, endpoint="events"):
    body, now = json.dumps(event), int(time.time())
    digest = hmac.new(STRIPE_SECRET.encode(), f"{now}.{body}".encode(), hashlib.sha256).hexdigest()
    headers = {"Stripe-Signature": f"t={now},v1={digest}"}
    return expect(api.post(f"/webhooks/stripe/{endpoint}", content=body, headers=headers), 200)


def paystack_headers(body, secret=PAYSTACK_SECRET):
    return {"X-Paystack-Signature": hmac.new(secret.encode(), body, hashlib.sha512).hexdigest()}


def to_paystack(api, event, secret=PAYSTACK_SECRET, endpoint="events", status=200):
    body = event if isinstance(event, bytes) else json.dumps(event).encode()
    headers = paystack_headers(body, secret)
    return expect(api.post(f"/webhooks/paystack/{endpoint}", content=body, headers=headers), status)


def parked(api, mentioning, status="waiting"):
    return [item for item in api.all("/v1/inbox", status=status) if mentioning in json.dumps(item)]
