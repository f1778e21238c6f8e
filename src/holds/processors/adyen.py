"""Adyen Issuing: relayed authorisations and transfer webhooks."""

import hmac
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction
from hashlib import blake2b

from msgspec.json import encode
from msgspec.structs import replace

from holds.commands import HoldCommand, Kind, Request
from holds.outcomes import Outcome, Refusal
from holds.parsing import invalid
from holds.processors.adyen_objects import (
    CardDetails,
    Envelope,
    Event,
    Merchant,
    Registers,
    RelayedRequest,
    Transfer,
    TransferWebhook,
    Unreadable,
)
from holds.processors.basic import BasicLogins
from holds.processors.protocol import (
    Message,
    Processor,
    Question,
    Reply,
    Untranslatable,
    acceptor,
    decode,
    in_sequence,
    network_name,
)
from holds.settings import Settings, SettingsError

# ISO 4217's minor units to one of Adyen's, where the two differ.
SCALES = {"CLP": Fraction(1, 100), "ISK": Fraction(1, 100), "CVE": Fraction(100), "IDR": Fraction(100)}

_TRANSFERS = ("balancePlatform.transfer.created", "balancePlatform.transfer.updated")
_MODES: dict[str | None, bool] = {"live": True, "test": False}
_APPROVAL = Reply(200, b'{"authorisationDecision":{"status":"Authorised"}}')

_APPROVALS = ("authorised", "adviceAuthorised")
_REFUSALS = ("refused", "error", "failed", "adviceRefused")
_DISPUTE_LOSSES = ("secondChargeback", "chargebackReversed")
_CREDITS: dict[str | None, Kind] = {
    "captureReversed": Kind.CAPTURE_REVERSAL,
    "atmWithdrawalReversed": Kind.CAPTURE_REVERSAL,
    "chargeback": Kind.CHARGEBACK,
}

_BY_AUTHORISATION: dict[str | None, str] = {
    "preAuthorisation": "preauthorization",
    "finalAuthorisation": "final",
}
_BY_PROCESSING: dict[str | None, str] = {
    **dict.fromkeys(("pos", "atmWithdraw", "purchaseWithCashback"), "card_present"),
    **dict.fromkeys(("ecommerce", "moto"), "card_absent"),
    "recurring": "merchant_initiated",
}


def signing_key(secret: str) -> bytes:
    try:
        return bytes.fromhex(secret)
    except ValueError:
        raise SettingsError("HOLDS_ADYEN_SECRET must be the HMAC key in hexadecimal.") from None


def signature(key: bytes, body: bytes) -> bytes:
    return b64encode(hmac.digest(key, body, "sha256"))


class Adyen(Processor):
    name = "adyen"
    limit_s = 1.5
    window_s = 31 * 86_400  # It retries a webhook for 30 days.
    acknowledgement = Reply(200, b'{"notificationResponse":"[accepted]"}')

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._keys = [signing_key(secret) for secret in self.secrets]
        self._logins = BasicLogins(settings, self.name)
        if self._logins and not self._keys:
            raise SettingsError("Set HOLDS_ADYEN_SECRET too: Adyen's signatures are always checked.")

    def is_authentic(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        if self._logins and not self._logins.admit(headers):
            return False
        given = headers.get(b"hmacsignature", b"")
        return any(hmac.compare_digest(given, signature(key, body)) for key in self._keys)

    def question(self, body: bytes, headers: Mapping[bytes, bytes]) -> Question:
        try:
            asked = decode(body, RelayedRequest)
        except Refusal as refusal:
            return Question(refusal, _answer)  # After an error status, Adyen's fallback might approve.
        instrument, currency = asked.payment_instrument, asked.amount.currency.upper()
        live = _MODES.get(asked.environment)
        if asked.processing_type == "balanceInquiry":
            return Question(self.check(Kind.CHECK_BALANCE, instrument.id, currency), _answer, live)
        if asked.amount.value > 0:
            return Question(self.check(Kind.CHECK_CREDIT, instrument.id, currency), _answer, live)

        command = self._command(asked.id, instrument.id, currency, asked.merchant_data)
        command.amount = _size(asked.amount.value, currency)
        command.network = network_name(instrument.card.brand if instrument.card else None)
        command.channel = _channel(asked, command.network)
        command.step, command.numbered = 0, True
        # An adjustment may come under the same id, so only all of these together make a repeat.
        references = asked.auth_code, asked.scheme_unique_transaction_id, asked.scheme_trace_id
        key = encode((asked.id, asked.amount, references, asked.balance_mutations)).decode()
        return Question(self.asking(key, command), _answer, live)

    def messages(self, body: bytes) -> list[Message]:
        envelope = decode(body, Envelope)
        if envelope.type not in _TRANSFERS or not (envelope.data and envelope.data.category == "issuedCard"):
            return []
        live = _MODES.get(envelope.environment)
        try:
            webhook = decode(body, TransferWebhook)
        except Refusal as refusal:
            # It goes to the inbox, since Adyen holds other webhooks back behind one that is refused.
            note = encode(Unreadable(refusal.detail, envelope.data.id))
            return [Message(blake2b(body, digest_size=16).hexdigest(), "unreadable", note, live)]
        id = f"{webhook.data.id}:{webhook.data.sequence_number}"
        return [Message(id, envelope.type, encode(webhook), live)]

    def translate(self, body: bytes) -> list[Request]:
        if fault := decode(body, Unreadable).fault:
            raise invalid(fault)
        transfer = decode(body, TransferWebhook).data
        if transfer.type in ("chargeback", *_DISPUTE_LOSSES):
            if not any(each.balance for each in transfer.balances or ()):
                return []
            raise Untranslatable(
                "programme_dispute",
                "This moved the programme's disputes account, and not the cardholder's.",
            )
        card = (
            transfer.payment_instrument.id if transfer.payment_instrument else transfer.payment_instrument_id
        )
        if not card:
            raise invalid("Object missing required field `paymentInstrument` - at `$.data`")
        merchant = transfer.counterparty.merchant if transfer.counterparty else None
        base = self._command(transfer.id, card, transfer.amount.currency.upper(), merchant)
        base.force, base.channel = True, _channel(transfer.category_data or CardDetails(), None)

        history = list(self._history(transfer, base))
        requests = [self.request(f"{transfer.id}:{key}", each, each.amount) for key, each in history]
        if transfer.balances is None:
            return requests
        posted = sum(change.balance for event in transfer.events for change in event.mutations)
        if posted != (theirs := sum(each.balance for each in transfer.balances)):
            detail = f"Adyen's events post {posted}, and its balances say {theirs}."
            if not history:
                raise Untranslatable("processor_disagrees", detail)
            history[-1][1].remark = "processor_disagrees", detail
        if transfer.direction == "outgoing" and transfer.status != "received":
            totals = _reserving(transfer.balances, transfer)
            last = replace(history[-1][1] if history else base, currency=totals.currency.upper())
            held = _size(min(totals.reserved, 0), totals.currency.upper())
            version = [len(transfer.events), transfer.sequence_number]
            requests.append(self.cross_check(last, held, version))
        return requests

    def _history(self, transfer: Transfer, base: HoldCommand) -> Iterator[tuple[str, HoldCommand]]:
        """Every event so far, with its key. Each webhook repeats the earlier ones, in the same order."""
        times = in_sequence(event.booking_date for event in transfer.events)
        seen: Counter[str | None] = Counter()
        decisions = 0
        dispute = None
        for place, (event, time) in enumerate(zip(transfer.events, times, strict=True), 1):
            if event.type == "tracking":
                continue
            seen[event.id] += 1
            key = f"{event.id}:{seen[event.id]}"
            stamped = replace(base, occurred_at=time, version=[place])
            if event.id and seen[event.id] > 1:
                stamped.remark = (
                    "processor_disagrees",
                    f"Adyen gave the id {event.id} to more than one event.",
                )

            postings = [change for change in event.mutations if change.balance]
            for change in postings:
                posting = self._posting(event, change, transfer, stamped)
                if posting.kind == Kind.CHARGEBACK:
                    dispute = posting.ref = f"{transfer.id}:{key}"
                elif dispute and change.balance < 0 and event.status in _DISPUTE_LOSSES:
                    posting.kind, posting.ref, dispute = Kind.CHARGEBACK_REVERSAL, dispute, None
                if posting.amount:
                    yield f"{key}:{change.currency}", posting
                # A capture can free more than it takes, as when the exchange rate has moved.
                freed = _size(max(change.reserved, 0), change.currency.upper()) - (posting.amount or 0)
                if posting.kind == Kind.CAPTURE and freed > 0:
                    release = replace(stamped, kind=Kind.VOID, amount=freed, currency=posting.currency)
                    yield f"{key}:{change.currency}:rest", release
            if not postings and transfer.direction == "outgoing":
                command = _hold_change(event.status or "", _reserving(event.mutations, transfer), stamped)
                if command and (command.kind == Kind.AUTHORIZE or (event.status or "").startswith("authAdj")):
                    command.step, decisions = decisions, decisions + 1
                if command:
                    yield key, command

    def _posting(self, event: Event, change: Registers, transfer: Transfer, base: HoldCommand) -> HoldCommand:
        """The sign decides what moves. The status only gives it a name."""
        if change.balance > 0:
            kind = _CREDITS.get(event.status, Kind.REFUND)
        else:
            returns = transfer.direction == "incoming" or event.status == "refundReversed"
            kind = Kind.REFUND_REVERSAL if returns else Kind.CAPTURE
        currency = change.currency.upper()
        command = replace(base, kind=kind, amount=_size(change.balance, currency), currency=currency)
        if reference := event.transaction_id or (event.id and event.id + currency):
            command.external_ref, command.aliases = reference, (self.id(reference),)
        if change.balance * SCALES.get(currency, 1) % 1:
            command.remark = "rounded", f"Adyen posted {change.balance} hundredths of a {currency}."
        return command

    def _command(self, id: str, card: str, currency: str, merchant: Merchant | None) -> HoldCommand:
        command = HoldCommand(Kind.AUTHORIZE, self.id(id), 0, None, card, currency, processor=self.name)
        if merchant:
            place = merchant.name_location or merchant
            command.merchant = acceptor(merchant.merchant_id, place.name, merchant.mcc, place.country)
        return command


def _answer(outcome: Outcome) -> Reply:
    if outcome.status == 201:
        return _APPROVAL
    reason = outcome.body.detail if outcome.status == 400 else outcome.body.code.replace("_", " ")
    return Reply(200, encode({"authorisationDecision": {"status": "Refused", "refusalReason": reason}}))


def _hold_change(status: str, change: Registers, base: HoldCommand) -> HoldCommand | None:
    currency = change.currency.upper()
    command = replace(base, amount=_size(change.reserved, currency), currency=currency)
    if status in _REFUSALS or status in ("authAdjustmentRefused", "authAdjustmentError"):
        command.kind = Kind.AUTHORIZE if status in _REFUSALS else Kind.INCREMENT
        command.amount, command.declined = _size(change.received or change.reserved, currency), True
    elif status in _APPROVALS:
        command.kind = Kind.AUTHORIZE
    elif status == "expired":
        command.kind, command.final = Kind.EXPIRE, True
    elif change.reserved or status == "authAdjustmentAuthorised":
        command.kind = Kind.VOID if change.reserved > 0 else Kind.INCREMENT
    else:
        return None
    return command


def _reserving(registers: list[Registers], transfer: Transfer) -> Registers:
    """Of a list by currency, the entry that concerns the hold."""
    own = transfer.amount.currency
    return max(
        registers, key=lambda each: (bool(each.reserved), each.currency == own), default=Registers(own)
    )


def _size(value: int, currency: str) -> int:
    return abs(round(value * SCALES[currency]) if currency in SCALES else value)


def _channel(details: CardDetails, network: str | None) -> str | None:
    """Mastercard's rules go by the kind of authorisation, and Visa's by where the card was."""
    by_kind = None if network == "visa" else _BY_AUTHORISATION.get(details.authorisation_type)
    return by_kind or _BY_PROCESSING.get(details.processing_type)
