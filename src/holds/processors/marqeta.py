"""Marqeta: Gateway JIT Funding and transaction webhooks."""

import hmac
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from hashlib import blake2b

import msgspec
from msgspec.structs import asdict, replace

from holds.commands import HoldCommand, Kind, Request
from holds.ledger.money import AMOUNT_MAX, to_major, to_minor
from holds.outcomes import Code, Funds, Outcome, Refusal
from holds.parsing import invalid
from holds.processors.basic import BasicLogins
from holds.processors.marqeta_objects import (
    Batch,
    GatewayRequest,
    JitFunding,
    JitLinks,
    Payment,
    Transaction,
    Unreadable,
)
from holds.processors.marqeta_types import (
    BY_IMPACT,
    EFFECTS,
    QUESTIONS,
    SINGLE_MESSAGE,
    STAND_IN,
    moves_no_money,
)
from holds.processors.protocol import (
    Message,
    Processor,
    Question,
    Reply,
    Untranslatable,
    acceptor,
    decode,
    network_name,
    plausible,
)
from holds.settings import Settings, SettingsError

_ALGORITHMS = {40: "sha1", 64: "sha256"}  # By the length of the signature.
_HAPPENED, _REFUSED = ("PENDING", "CLEARED", "COMPLETION"), ("DECLINED", "ERROR")
_YES = (True, "1")
# Times are in whole seconds. Within one, an advice follows what it corrects, and a reversal follows both.
_DELAYS = {Kind.ADJUST: timedelta(microseconds=1), Kind.VOID: timedelta(microseconds=2)}

# Marqeta has no reason for a fault of ours. With none, it reports insufficient funds, which may be retried.
_DECLINES: dict[Code | None, str] = {
    Code.INSUFFICIENT_FUNDS: "INSUFFICIENT_FUNDS",
    Code.LIMIT_EXCEEDED: "AMOUNT_LIMIT_EXCEEDED",
    Code.MERCHANT_BLOCKED: "INVALID_MERCHANT",
    Code.CARD_BLOCKED: "CARD_NOT_ACTIVE",
    Code.ACCOUNT_FROZEN: "CARDHOLDER_NOT_ACTIVE",
    Code.ACCOUNT_CLOSED: "CLOSED_ACCOUNT",
    Code.NOT_FOUND: "CARD_NOT_ACTIVE",  # It may be about to be registered, and INVALID_CARD is for ever.
    Code.HOLD_CLOSED: "TRANSACTION_NOT_PERMITTED",
    Code.CURRENCY_MISMATCH: "TRANSACTION_NOT_PERMITTED",
    Code.INVALID_REQUEST: "TRANSACTION_NOT_PERMITTED",
    Code.ALREADY_EXISTS: "DUPLICATE_TRANSACTION",
    Code.IDEMPOTENCY_CONFLICT: "DUPLICATE_TRANSACTION",
}

_encode = msgspec.json.Encoder(decimal_format="number").encode


def signature(secret: str, body: bytes, algorithm: str) -> bytes:
    return hmac.digest(secret.encode(), body, algorithm).hex().encode()


class Marqeta(Processor):
    name = "marqeta"
    limit_s = 3.0
    window_s = 17 * 86_400  # It retries a webhook for a little over 16 days.

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._logins = BasicLogins(settings, self.name)
        if self.secrets and not self._logins:
            raise SettingsError("Set HOLDS_MARQETA_BASIC too: Marqeta does not sign its gateway requests.")
        self._approves_in_part = settings.choice("MARQETA_PARTIAL_APPROVAL", "off", "on") == "on"

    @property
    def configured(self) -> bool:
        return bool(self._logins)

    def is_authentic_question(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        return self._logins.admit(headers)

    def is_authentic(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        return self._logins.admit(headers) and (not self.secrets or self._is_signed(headers, body))

    def _is_signed(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        given = headers.get(b"x-marqeta-signature", b"").lower()
        algorithm = _ALGORITHMS.get(len(given), "sha256")
        return any(hmac.compare_digest(given, signature(secret, body, algorithm)) for secret in self.secrets)

    def question(self, body: bytes, headers: Mapping[bytes, bytes]) -> Question:
        try:
            asked = decode(body, GatewayRequest)
        except Refusal as refusal:  # After an error status, Commando Mode might approve.
            return Question(refusal, lambda _: Reply(402, b'{"jit_funding":{}}'))
        order = asked.gpa_order or asked.gpa_order_unload
        jit = (order and order.jit_funding) or asked.jit_funding or JitFunding()
        kind, amount = QUESTIONS.get(asked.type), asked.amount if jit.amount is None else jit.amount

        def answer(outcome: Outcome) -> Reply:
            funding = {name: value for name, value in asdict(jit).items() if value is not None}
            funding.setdefault("amount", amount if amount and amount.is_finite() else 0)
            if outcome.status != 201:
                if reason := _DECLINES.get(outcome.code):
                    funding["decline_reason"] = reason
                return Reply(402, _encode({"jit_funding": funding}))
            if kind == Kind.CHECK_BALANCE:
                funding["balances"] = {outcome.body.currency: _balances(outcome.body)}
            elif (
                self._approves_in_part and kind != Kind.CHECK_CREDIT and outcome.amount < _size(amount, asked)
            ):
                funding["amount"] = to_major(outcome.amount, outcome.body.currency)
            return Reply(200, _encode({"jit_funding": funding}))

        try:
            return Question(self._asked(kind, asked, jit), answer)
        except Refusal as refusal:
            return Question(refusal, answer)

    def _asked(self, kind: Kind | None, asked: GatewayRequest, jit: JitFunding) -> Request:
        if not (kind and asked.card_token):
            raise invalid("`type` must be a known kind of request, with a `card_token`.")
        if kind in (Kind.CHECK_BALANCE, Kind.CHECK_CREDIT):
            return self.check(kind, asked.card_token, asked.currency_code and asked.currency_code.upper())
        amount = _size(asked.amount if jit.amount is None else jit.amount, asked)
        command = self._command(kind, asked, amount, jit)
        command.ref = asked.token
        if kind == Kind.INCREMENT:
            command.aliases = (self.id(asked.token),)
        if self._approves_in_part and _takes_partial_approval(asked):
            command.minimum = 1
        return self.asking(f"decision:{asked.token}", command, amount)

    def messages(self, body: bytes) -> list[Message]:
        messages = []
        for item in decode(body, Batch).transactions:
            try:
                transaction = decode(item, Transaction)
            except Refusal as refusal:
                messages.append(_unreadable(item, refusal.detail))
                continue
            if not moves_no_money(transaction.type):
                id = f"{transaction.token}:{transaction.state}"
                messages.append(Message(id, transaction.type, msgspec.json.encode(transaction)))
        return messages

    def translate(self, body: bytes) -> list[Request]:
        if fault := decode(body, Unreadable).fault:
            raise invalid(fault)
        transaction = decode(body, Transaction)
        type, state = transaction.type, transaction.state
        kind = EFFECTS.get(type)
        if state in _REFUSED:
            return [self._decision(kind, transaction)] if kind in (Kind.AUTHORIZE, Kind.INCREMENT) else []
        if state not in _HAPPENED:
            raise Untranslatable("unknown_kind", f"The state {state} is not known.")
        if type in BY_IMPACT:
            return self._impact(transaction)
        if not kind:
            raise Untranslatable("unknown_kind", f"Transactions of type {type} are not known.")
        if type == STAND_IN and not (state == "PENDING" and _impact(transaction)):
            return []
        if kind not in (Kind.AUTHORIZE, Kind.INCREMENT):
            return self._change(kind, transaction)
        decision = self._decision(kind, transaction)
        return [decision, *self._change(Kind.CAPTURE, transaction)] if type in SINGLE_MESSAGE else [decision]

    def _decision(self, kind: Kind, transaction: Transaction) -> Request:
        command = self._event(kind, transaction, _size(transaction.amount, transaction))
        command.ref, command.declined = transaction.token, transaction.state in _REFUSED
        response = transaction.response
        if command.declined and transaction.standin_approved_by and response and response.code == "0000":
            command.remark = (
                "processor_disagrees",
                "Marqeta calls this both declined and approved in stand-in.",
            )
        return self.request(f"outcome:{transaction.token}", command, command.amount)

    def _change(self, kind: Kind, transaction: Transaction) -> list[Request]:
        amount = _size(transaction.amount, transaction)
        command = self._event(kind, transaction, amount)
        if kind == Kind.CAPTURE:
            command.final = bool(transaction.is_final_clearing) or transaction.type in SINGLE_MESSAGE
        elif kind in (Kind.VOID, Kind.EXPIRE):
            command.final = kind == Kind.EXPIRE or transaction.state == "CLEARED"
        if not amount and kind not in (Kind.ADJUST, Kind.EXPIRE):
            if not command.final:
                return []
            command.kind = Kind.VOID
        command.external_ref = transaction.token
        return [self.request(f"event:{transaction.token}", command, amount)]

    def _impact(self, transaction: Transaction) -> list[Request]:
        """Which steps of a dispute move the cardholder's money depends on the programme, so Marqeta says."""
        impact = _impact(transaction)
        if impact is None:
            raise Untranslatable("unknown_effect", "Marqeta does not say what this did to the balance.")
        if not impact:
            return []
        dispute = transaction.chargeback
        if dispute and dispute.transaction_token:
            transaction = replace(transaction, preceding_related_transaction_token=dispute.transaction_token)
        kinds, ref = (Kind.REFUND, Kind.REFUND_REVERSAL), None
        if dispute or "chargeback" in transaction.type:
            kinds = Kind.CHARGEBACK, Kind.CHARGEBACK_REVERSAL
            ref = (dispute and dispute.token) or transaction.preceding_related_transaction_token
            if not ref:
                raise invalid("The transaction names neither its `chargeback` nor the clearing in dispute.")
        command = self._event(kinds[impact < 0], transaction, abs(impact))
        command.ref, command.external_ref = ref, transaction.token
        return [self.request(f"event:{transaction.token}", command, impact)]

    def _event(self, kind: Kind, transaction: Transaction, amount: int) -> HoldCommand:
        if not transaction.card_token:
            raise invalid("Object missing required field `card_token`")
        order = transaction.gpa_order
        jit = (order and order.jit_funding) or JitLinks()
        command = self._command(kind, transaction, amount, jit)
        command.force, command.aliases = True, (self.id(transaction.token),)
        if order and order.token and jit.method != "pgfs.force_capture":
            command.kin += (self.id(f"order:{order.token}"),)
        return command

    def _command(self, kind: Kind, payment: Payment, amount: int, jit: JitLinks) -> HoldCommand:
        """A message names the one before it, which may be the authorisation, an increment or an advice."""
        parent = payment.preceding_related_transaction_token
        opens = kind == Kind.AUTHORIZE or (kind == Kind.CAPTURE and payment.type in SINGLE_MESSAGE)
        hold = self.id(parent if parent and not opens else payment.token)
        currency = (payment.currency_code or "").upper()
        command = HoldCommand(kind, hold, amount, None, payment.card_token, currency, processor=self.name)
        if kind != Kind.AUTHORIZE:
            command.via = (hold,)
        if first := jit.token if opens else jit.original_jit_funding_token:
            command.kin = (self.id(f"jit:{first}"),)
        if payment.created_time:
            command.occurred_at = plausible(payment.created_time) + _DELAYS.get(kind, timedelta())
        if shop := payment.card_acceptor:
            command.merchant = acceptor(shop.mid, shop.name, shop.mcc, shop.country_code or shop.country)
        command.network, command.channel = network_name(payment.network), _channel(payment)
        return command


def _signed(amount: Decimal | None, payment: Payment) -> int:
    if amount is None or not payment.currency_code:
        raise invalid("`amount` and `currency_code` are required.")
    try:
        minor = to_minor(amount, payment.currency_code.upper())
    except ValueError as error:
        raise invalid(f"`amount`: {error}.") from None
    if abs(minor) > AMOUNT_MAX:
        raise invalid("`amount` is too large.")
    return minor


def _size(amount: Decimal | None, payment: Payment) -> int:
    if (minor := _signed(amount, payment)) < 0:
        raise invalid("`amount` cannot be negative.")
    return minor


def _impact(transaction: Transaction) -> int | None:
    balances = (transaction.gpa and transaction.gpa.balances) or {}
    balance = balances.get(transaction.currency_code or "")
    if not balance or balance.impacted_amount is None:
        return None
    return _signed(balance.impacted_amount, transaction)


def _balances(funds: Funds) -> dict[str, object]:
    return {
        "currency_code": funds.currency,
        "ledger_balance": to_major(funds.posted, funds.currency),
        "available_balance": to_major(funds.available, funds.currency),
        "pending_credits": 0,
    }


def _takes_partial_approval(asked: GatewayRequest) -> bool:
    terminal = asked.pos or (asked.card_acceptor and asked.card_acceptor.poi)
    is_cash = asked.cash_back_amount or asked.type.endswith(("withdrawal", "cashback"))
    return bool(terminal and terminal.partial_approval_capable in _YES and not is_cash)


def _channel(payment: Payment) -> str | None:
    details, terminal = payment.transaction_metadata, payment.pos
    if details and details.transaction_category == "EXTENDED_AUTHORIZATION":
        return "extended"
    if payment.is_preauthorization and payment.network == "MASTERCARD":
        return "preauthorization"
    if not terminal or terminal.card_presence is None:
        return None
    if terminal.is_recurring:
        return "merchant_initiated"
    return "card_present" if terminal.card_presence in _YES else "card_absent"


def _unreadable(item: msgspec.Raw, fault: str) -> Message:
    """One status answers a whole batch, so a malformed item goes to the inbox and the rest are applied."""
    fields = {}
    with suppress(Refusal):
        for name, value in asdict(decode(item, Unreadable)).items():
            if isinstance(value, str | int | float):
                fields[name] = value[:64] if isinstance(value, str) else value
    body = msgspec.json.encode(fields | {"fault": fault})
    return Message(blake2b(bytes(item), digest_size=16).hexdigest(), "unreadable", body)
