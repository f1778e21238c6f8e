"""Lithic: Auth Stream Access (ASA) and events."""

from collections.abc import Iterator, Mapping
from hashlib import blake2b

from msgspec.json import encode
from msgspec.structs import replace

from holds.cards.fuel import CHECK_AMOUNT, FUEL_PUMP_MCC
from holds.commands import HoldCommand, Kind, Request
from holds.ledger.money import EXPONENTS
from holds.outcomes import Code, Funds, Outcome
from holds.parsing import invalid
from holds.processors.lithic_objects import (
    Amounts,
    AsaRequest,
    Dispute,
    Envelope,
    Event,
    Payment,
    Transaction,
)
from holds.processors.protocol import (
    Message,
    Question,
    Reply,
    Untranslatable,
    acceptor,
    decode,
    in_sequence,
    network_name,
)
from holds.processors.standard_webhooks import StandardWebhooks
from holds.settings import Settings, SettingsError

_TRANSACTION, _DISPUTE = "card_transaction.updated", "dispute.updated"

_QUESTIONS = {
    "AUTHORIZATION": Kind.AUTHORIZE,
    "FINANCIAL_AUTHORIZATION": Kind.AUTHORIZE,
    "CREDIT_AUTHORIZATION": Kind.CHECK_CREDIT,
    "FINANCIAL_CREDIT_AUTHORIZATION": Kind.CHECK_CREDIT,
    "BALANCE_INQUIRY": Kind.CHECK_BALANCE,
}
# Any other refusal is CARD_PAUSED, which tells the merchant that it may pass.
_DECLINES: dict[Code | None, str] = {
    Code.INSUFFICIENT_FUNDS: "INSUFFICIENT_FUNDS",
    Code.MERCHANT_BLOCKED: "UNAUTHORIZED_MERCHANT",
    Code.LIMIT_EXCEEDED: "VELOCITY_EXCEEDED",
}

_DECISIONS = ("AUTHORIZATION", "FINANCIAL_AUTHORIZATION")
_RELEASES = {"AUTHORIZATION_REVERSAL": Kind.VOID, "VOID": Kind.VOID, "AUTHORIZATION_EXPIRY": Kind.EXPIRE}
_POSTINGS = {
    "CLEARING": (Kind.CAPTURE, "DEBIT"),
    "FINANCIAL_AUTHORIZATION": (Kind.CAPTURE, "DEBIT"),
    "CORRECTION_DEBIT": (Kind.REFUND_REVERSAL, "DEBIT"),  # Unlike a capture, it leaves the hold alone.
    "RETURN_REVERSAL": (Kind.REFUND_REVERSAL, "DEBIT"),
    "RETURN": (Kind.REFUND, "CREDIT"),
    "FINANCIAL_CREDIT_AUTHORIZATION": (Kind.REFUND, "CREDIT"),
    "CORRECTION_CREDIT": (Kind.REFUND, "CREDIT"),
}
_PENDING_CREDITS = ("CREDIT_AUTHORIZATION", "CREDIT_AUTHORIZATION_ADVICE")
_KNOWN = {*_DECISIONS, *_RELEASES, *_POSTINGS, *_PENDING_CREDITS, "AUTHORIZATION_ADVICE", "BALANCE_INQUIRY"}
_ENDED = ("DECLINED", "VOIDED", "EXPIRED")

_BY_CARDHOLDER = dict.fromkeys(("REOCCURRING", "INSTALLMENT", "DEFERRED_BILLING"), "merchant_initiated")
_BY_CARD = {"PRESENT": "card_present", "NOT_PRESENT": "card_absent", "PREAUTHORIZED": "preauthorization"}


class Lithic(StandardWebhooks):
    name = "lithic"
    limit_s = 3.0  # It waits for 6, but networks often reverse what was approved after 3.
    window_s = 30 * 3600  # It retries an event for 27 hours and a half.

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.currency = (settings.text("LITHIC_CURRENCY") or "USD").upper()
        if self.currency not in EXPONENTS:
            raise SettingsError("HOLDS_LITHIC_CURRENCY must be an ISO 4217 code.")
        self._credits_disputes = settings.choice("LITHIC_DISPUTE_CREDITS", "off", "on") == "on"
        self._tankful = settings.network_rules.fuel_check_hold

    def question(self, body: bytes, headers: Mapping[bytes, bytes]) -> Question:
        asked = decode(body, AsaRequest)
        amount, currency = self._money(asked.authorization_amount, asked.amounts, asked)
        fee = int(asked.acquirer_fee or 0)

        def answer(outcome: Outcome) -> Reply:
            decision: dict[str, object] = {"result": "APPROVED", "token": asked.token}
            if outcome.status != 201:
                decision["result"] = _DECLINES.get(outcome.code, "CARD_PAUSED")
            elif isinstance(funds := outcome.body, Funds):
                if kind == Kind.CHECK_BALANCE:
                    decision["balance"] = {"amount": funds.posted, "available": funds.available}
            elif command.caps_pump and outcome.amount < self._in_full(command):
                decision["approved_amount"] = outcome.amount - fee
            return Reply(200, encode(decision))

        kind = _QUESTIONS.get(asked.status)
        if not kind:
            return Question(invalid("`status` is not a known kind of request."), answer)
        if kind != Kind.AUTHORIZE:
            return Question(self.check(kind, asked.card.token, currency), answer)
        if amount is None or (asked.authorization_amount or 0) < 0:
            return Question(invalid("`authorization_amount` must be given, and not be negative."), answer)

        command = self._command(kind, asked, asked.card.token, amount, currency)
        command.step, command.numbered = 0, True
        # A retry may come under a new webhook-id, but it has the same body.
        command.ref = asked.event_token or blake2b(body, digest_size=8).hexdigest()
        if _takes_partial_approval(asked) and currency == self._settlement_currency(asked):
            command.minimum, command.caps_pump = max(fee, 0) + 1, True
        key = asked.event_token or headers[b"webhook-id"].decode("latin-1")
        return Question(self.asking(f"asa:{asked.token}:{key}", command, amount), answer)

    def _in_full(self, question: HoldCommand) -> int:
        """How much a plain approval lets the merchant take."""
        at_pump = question.merchant and question.merchant.mcc == FUEL_PUMP_MCC
        is_check = at_pump and (question.amount, question.currency) == (CHECK_AMOUNT, "USD")
        return self._tankful if is_check else question.amount or 0

    def messages(self, body: bytes) -> list[Message]:
        envelope = decode(body, Envelope)
        kind = envelope.event_type
        if kind == _DISPUTE:
            dispute = decode(body, Dispute)
            return [Message(dispute.token, kind, encode(dispute))] if dispute.status == "CASE_WON" else []
        if kind.startswith("dispute_transaction."):
            return [Message(f"{kind}:{envelope.token}", kind, encode(envelope))]
        if kind != _TRANSACTION:
            return []
        transaction = replace(decode(body, Transaction), in_question=None)
        id = f"{transaction.token}:{len(transaction.events)}:{transaction.status}"
        # An event that cannot be read waits by itself, so that the others are applied.
        odd = [event.token for event in transaction.events if _doubt(event)]
        return [
            Message(id, kind, encode(transaction)),
            *(Message(token, kind, encode(replace(transaction, in_question=token))) for token in odd),
        ]

    def translate(self, body: bytes) -> list[Request]:
        kind = decode(body, Envelope).event_type
        if kind == _DISPUTE:
            return [self._dispute_won(decode(body, Dispute))]
        if kind != _TRANSACTION:
            raise Untranslatable("unknown_kind", f"Events of type {kind} are not known.")
        transaction = decode(body, Transaction)
        for event in transaction.events:
            if event.token == transaction.in_question and (doubt := _doubt(event)):
                raise Untranslatable("unknown_kind", doubt)
        history = list(self._history(transaction))
        requests = [self.request(key, command, command.amount) for key, command in history]
        held = self._held(transaction)
        if history and held is not None:
            last = history[-1][1]
            requests.append(self.cross_check(last, held, [len(transaction.events)]))
        return requests

    def _history(self, transaction: Transaction) -> Iterator[tuple[str, HoldCommand]]:
        """Every event so far, with its key. Each delivery repeats the earlier ones."""
        events = sorted(transaction.events, key=lambda event: event.created)
        times = in_sequence(event.created for event in events)
        decisions = 0
        authorized = credit_pending = False
        debit, unreturned = "", 0  # A single-message debit, which the network may yet overrule.
        for place, (event, time) in enumerate(zip(events, times, strict=True), 1):
            if _doubt(event):
                continue
            amount, currency = self._money(event.amount, event.amounts, transaction)
            base = self._command(Kind.REPORT, transaction, transaction.card_token, amount or 0, currency)
            base.force, base.occurred_at, base.version = True, time, [place]
            type, approved = event.type, event.result == "APPROVED"

            if type in _DECISIONS:
                adds = authorized and (type == "AUTHORIZATION" or not approved)
                kind = Kind.INCREMENT if adds else Kind.AUTHORIZE
                decision = replace(base, kind=kind, ref=event.token, step=decisions, declined=not approved)
                yield f"{event.token}:decision", decision
                decisions, authorized, credit_pending = decisions + 1, authorized or approved, False
            elif not approved:
                if transaction.status == "DECLINED" and (type == "CLEARING" or type.endswith("_ADVICE")):
                    if unreturned > 0:
                        undo = replace(base, kind=Kind.CAPTURE_REVERSAL, amount=unreturned)
                        yield f"{debit}:undo", replace(undo, external_ref=event.token)
                    if type not in _PENDING_CREDITS:
                        yield f"{event.token}:overrule", replace(base, declined=True, final=True)
                        authorized, unreturned = False, 0
            elif type == "AUTHORIZATION_ADVICE":
                advice = replace(base, kind=Kind.ADJUST if authorized else Kind.AUTHORIZE)
                if not decisions:  # The network stood in, so this is the outcome of any request.
                    advice.step, decisions = 0, 1
                yield event.token, advice
                authorized, credit_pending = True, False
            elif type in _PENDING_CREDITS:
                credit_pending = True
            elif type in _RELEASES:
                if authorized and not credit_pending:
                    kind = _RELEASES[type]
                    yield event.token, replace(base, kind=kind, final=kind == Kind.EXPIRE)
                credit_pending = False

            if approved and amount and type in _POSTINGS:
                kind = _POSTINGS[type][0]
                posting = replace(base, kind=kind, external_ref=event.token, aliases=(self.id(event.token),))
                if type == "FINANCIAL_AUTHORIZATION":
                    posting.final, debit, unreturned = True, event.token, amount
                elif kind == Kind.REFUND:
                    credit_pending, unreturned = False, unreturned - amount
                yield event.token, posting

    def _held(self, transaction: Transaction) -> int | None:
        """What Lithic says that it holds, if it says so in the cardholder's currency."""
        if transaction.status in _ENDED:
            return 0
        amounts = transaction.amounts
        if not (amounts and amounts.hold):
            return None
        billed_in = (amounts.cardholder and amounts.cardholder.currency) or amounts.hold.currency
        return max(-int(amounts.hold.amount), 0) if amounts.hold.currency == billed_in else None

    def _dispute_won(self, dispute: Dispute) -> Request:
        if not self._credits_disputes:
            raise Untranslatable(
                "dispute_won",
                "A dispute was won. It is not credited, since Lithic may also send the credit as an event.",
            )
        amount = abs(int(dispute.amount if dispute.resolution_amount is None else dispute.resolution_amount))
        command = HoldCommand(Kind.CHARGEBACK, self.id(dispute.transaction_token), amount, force=True)
        command.processor, command.currency = self.name, self.currency
        command.ref = command.external_ref = dispute.token
        return self.request(f"{dispute.token}:won", command, amount)

    def _settlement_currency(self, payment: Payment) -> str:
        stated = payment.amounts and payment.amounts.settlement and payment.amounts.settlement.currency
        return stated.upper() if stated else self.currency

    def _money(self, flat: float | None, amounts: Amounts | None, payment: Payment) -> tuple[int | None, str]:
        """The size of what the cardholder pays. Flat amounts are in the settlement currency."""
        currency = self._settlement_currency(payment)
        if amounts:
            billed = amounts.cardholder
            if billed and billed.amount and billed.currency and billed.currency.upper() != currency:
                return abs(int(billed.amount)), billed.currency.upper()
            if flat is None:
                flat = max(
                    (each.amount for each in (amounts.settlement, billed) if each), key=bool, default=None
                )
        return None if flat is None else abs(int(flat)), currency

    def _command(self, kind: Kind, payment: Payment, card: str, amount: int, currency: str) -> HoldCommand:
        merchant, mode = payment.merchant, payment.pos and payment.pos.entry_mode
        command = HoldCommand(kind, self.id(payment.token), amount, None, card, currency, processor=self.name)
        if merchant:
            command.merchant = acceptor(
                merchant.acceptor_id, merchant.descriptor, merchant.mcc, merchant.country
            )
        command.network = network_name(payment.network)
        if mode:
            command.channel = _BY_CARDHOLDER.get(mode.cardholder or "") or _BY_CARD.get(mode.card or "")
        return command


def _takes_partial_approval(asked: AsaRequest) -> bool:
    terminal = asked.pos and asked.pos.terminal
    if not (terminal and terminal.partial_approval_capable) or asked.cash_amount:
        return False
    return terminal.type != "ATM" and not (asked.merchant and asked.merchant.mcc in ("6010", "6011"))


def _doubt(event: Event) -> str | None:
    """Why an event is left to an operator rather than guessed at."""
    if event.result != "APPROVED":
        return None
    if event.type not in _KNOWN:
        return f"Transaction events of type {event.type} are not known."
    if event.amount is None and not event.amounts:
        return "The event has no amount."
    if event.type == "CLEARING" and (event.amount or 0) < 0:
        return "The clearing has a negative amount."
    if event.type in _POSTINGS and event.effective_polarity not in (None, _POSTINGS[event.type][1]):
        return f"The {event.type} is marked as a {event.effective_polarity}."
    return None
