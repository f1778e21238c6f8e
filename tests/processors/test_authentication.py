"""Who may call each processor's endpoints."""

import base64
import hmac
import json
import time

import pytest
from Adyen.util import is_valid_hmac_payload
from holds.processors import PROCESSORS
from holds.settings import Settings, SettingsError
from holds.simulator import PAYMENTS, send, steps
from lithic import Lithic

from tests.processors.support import CREDENTIALS, Holder
from tests.support import expect

NAMES = ["lithic", "marqeta", "adyen", "generic"]
STRANGER = {
    "LITHIC_SECRET": "c29tZW9uZS1lbHNl",
    "GENERIC_SECRET": "c29tZW9uZS1lbHNl",
    "MARQETA_BASIC": "gateway:a-new",
    "MARQETA_SECRET": "someone-elses-signing-secret",
    "ADYEN_SECRET": "C3" * 32,
    "ADYEN_BASIC": "adyen:wrong",
}


def holder_with(api, processor, **settings):
    holder = Holder(api, processor)
    holder.settings = Settings(api.variables | {f"HOLDS_{name}": value for name, value in settings.items()})
    return holder


@pytest.mark.parametrize("processor", NAMES)
def test_credentials_that_are_being_rotated_out_still_work(api, processor):
    holder = holder_with(api, processor, **{name: both.split(",")[1] for name, both in CREDENTIALS.items()})
    holder.play("ask 1000, confirm, capture 400")
    assert holder.balances == (600, -400)


@pytest.mark.parametrize("setting", STRANGER)
def test_one_wrong_credential_is_refused_and_nothing_is_kept(api, setting):
    holder = holder_with(api, setting.partition("_")[0].lower(), **{setting: STRANGER[setting]})
    question, *events = holder.payment().deliveries(steps("ask 1000, capture 400"))
    for delivery in events if setting == "MARQETA_SECRET" else [question, *events]:
        expect(send(api, delivery), 401, code="unauthorized")
    assert (holder.balances, holder.parked()) == ((0, 0), [])


@pytest.mark.parametrize("processor", NAMES)
def test_a_changed_body_and_a_missing_header_are_refused(api, processor):
    holder = Holder(api, processor)
    [event] = holder.payment().deliveries(steps("capture 400"))
    expect(api.post(event.path, content=event.body + b" ", headers=event.headers), 401)
    for name in event.headers.keys() - {"content-type", "protocol"}:
        others = {other: value for other, value in event.headers.items() if other != name}
        expect(api.post(event.path, content=event.body, headers=others), 401)
        expect(api.post(event.path, content=event.body, headers=others | {name: "é,=".encode()}), 401)
    assert holder.balances == (0, 0)


@pytest.mark.parametrize(("age_s", "accepted"), [(200, True), (-200, True), (400, False), (-400, False)])
def test_lithics_own_library_judges_a_signature_as_we_do(api, age_s, accepted):
    secret, body = CREDENTIALS["LITHIC_SECRET"].split(",")[0], '{"event_type": "card.created"}'
    timestamp = int(time.time()) - age_s
    digest = hmac.digest(base64.b64decode(secret[6:]), f"msg_1.{timestamp}.{body}".encode(), "sha256")
    signatures = f"v1,{'A' * 43}= v2,b3RoZXI= v1,{base64.b64encode(digest).decode()}"
    headers = {"webhook-id": "msg_1", "webhook-timestamp": str(timestamp), "webhook-signature": signatures}
    response = api.post("/webhooks/lithic/events", content=body, headers=headers)
    assert response.status_code == (200 if accepted else 401)
    verify = Lithic(api_key="unused").webhooks.verify_signature
    if accepted:
        verify(body, headers, secret=secret)
    else:
        with pytest.raises(ValueError, match="timestamp"):
            verify(body, headers, secret=secret)


def test_the_vendors_libraries_accept_the_simulators_signatures(api):
    def signed(processor):
        [delivery] = Holder(api, processor).payment().deliveries(steps("ask 1000"))
        expect(send(api, delivery), 200)
        return delivery, CREDENTIALS[f"{processor.upper()}_SECRET"].split(",")[0]

    delivery, secret = signed("lithic")
    unwrapped = Lithic(api_key="unused").webhooks.unwrap(delivery.body, delivery.headers, secret=secret)
    assert unwrapped == json.loads(delivery.body)
    delivery, secret = signed("adyen")
    assert is_valid_hmac_payload(delivery.headers["hmacsignature"], secret, delivery.body)


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_marqeta_may_sign_with_either_algorithm(api, algorithm):
    body = b'{"pings": [{"token": "marqeta", "payload": "healthcheck"}]}'
    secret, login = (CREDENTIALS[name].split(",")[0] for name in ("MARQETA_SECRET", "MARQETA_BASIC"))
    headers = {"X-Marqeta-Signature": hmac.new(secret.encode(), body, algorithm).hexdigest()}
    auth = tuple(login.split(":", 1))
    expect(api.post("/webhooks/marqeta/events", content=body, headers=headers, auth=auth), 200)


def adapters(**settings):
    settings = Settings({f"HOLDS_{name}": value for name, value in settings.items()})
    return settings, {processor.name: processor(settings) for processor in PROCESSORS}


@pytest.mark.parametrize("setting", ["MARQETA_BASIC", "ADYEN_SECRET"])
def test_the_second_credential_is_optional(setting):
    name = setting.partition("_")[0].lower()
    settings, processors = adapters(**{setting: CREDENTIALS[setting]})
    assert [each.name for each in processors.values() if each.configured] == [name]
    headers = {
        key.encode(): value.encode() for key, value in PAYMENTS[name].credentials(settings, b"{}").items()
    }
    assert processors[name].is_authentic(headers, b"{}")
    assert not processors[name].is_authentic({}, b"{}")


@pytest.mark.parametrize(
    ("setting", "value", "named"),
    [
        ("LITHIC_SECRET", "not base64!", "LITHIC_SECRET"),
        ("GENERIC_SECRET", "whsec_", "GENERIC_SECRET"),
        ("ADYEN_SECRET", "not hex", "ADYEN_SECRET"),
        ("ADYEN_BASIC", "user:password", "ADYEN_SECRET"),
        ("MARQETA_BASIC", "no-password", "MARQETA_BASIC"),
        ("MARQETA_SECRET", "a-secret-with-no-login", "MARQETA_BASIC"),
        ("MARQETA_LIMIT_MS", "3s", "MARQETA_LIMIT_MS"),
        ("STRIPE_WINDOW_S", "0", "STRIPE_WINDOW_S"),
        ("LITHIC_CURRENCY", "dollars", "LITHIC_CURRENCY"),
    ],
)
def test_a_wrong_setting_is_named(setting, value, named):
    with pytest.raises(SettingsError, match=f"HOLDS_{named}"):
        adapters(**{setting: value})
