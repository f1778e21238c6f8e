"""Adyen Issuing's traffic."""

import secrets
from functools import cached_property
from typing import Any

from holds.processors.adyen import SCALES, signature, signing_key
from holds.settings import Settings
from holds.simulator.lifecycle import Action, Step
from holds.simulator.payment import Answer, Delivery, Payment, basic

_REGISTERS = ("received", "reserved", "balance")


class AdyenPayment(Payment):
    processor = "adyen"
    lacks = frozenset((Action.CHARGEBACK,))  # It is paid to the programme, not to the card.

    @classmethod
    def credentials(cls, settings: Settings, body: bytes) -> dict[str, str]:
        signed = signature(signing_key(cls.setting(settings, "SECRET")), body).decode()
        headers = {"hmacsignature": signed, "protocol": "HmacSHA256"}
        return headers | basic(logins[0]) if (logins := settings.texts("ADYEN_BASIC")) else headers

    def new_id(self) -> str:
        return f"T{secrets.token_hex(8)[1:].upper()}"

    @cached_property
    def histories(self) -> dict[str, list[dict[str, Any]]]:
        """By direction: a refund is a transfer of its own."""
        return {"outgoing": [], "incoming": []}

    def ask(self, question: Step) -> Delivery:
        amount, shop = question.amount or 0, self.shop
        credit = question.action == Action.ASK_CREDIT
        processing = "ecommerce" if shop.online else "pos"
        request = {
            "type": "balancePlatform.authorisation.relayed",
            "environment": "test",
            "id": self._transfer_id("incoming" if credit else "outgoing"),
            "amount": self._amount(amount if credit else -amount),
            "authCode": f"{self.steps:06}",
            "authorisationDecision": {"status": "Authorised"},
            "merchantData": self._merchant()
            | {"nameLocation": {"name": shop.name, "country": shop.country_alpha3}},
            "paymentInstrument": {"id": self.card, "card": {"brand": "visa", "cardholderName": "A. Holder"}},
            "processingType": "balanceInquiry" if question.action == Action.ASK_BALANCE else processing,
        }
        return self.delivery("authorize", "relayed authorisation", request)

    def hear(self, status: int, body: Any) -> Answer:
        decision = body["authorisationDecision"]
        return Answer(decision["status"] == "Authorised", reason=decision.get("refusalReason"))

    def decide(self, question: Action, amount: int, approved: bool) -> list[Delivery]:
        if question == Action.ASK_BALANCE:
            return []
        direction, change = ("incoming", amount) if question == Action.ASK_CREDIT else ("outgoing", -amount)
        status = "authorised" if approved else "refused"
        if question == Action.ASK_MORE:
            status = "authAdjustment" + status.title()
        deliveries = [
            self._event(direction, "received", received=change),
            self._event(direction, status, received=-change, reserved=change if approved else 0),
        ]
        if approved and question == Action.ASK_DEBIT:
            deliveries.append(self._event(direction, "captured", reserved=amount, balance=-amount))
        return deliveries

    def happen(self, step: Step, released: int) -> list[Delivery]:
        action, amount = step.action, step.amount or 0
        pending = self._totals("incoming")["reserved"] * SCALES.get(self.currency, 1)
        if action == Action.REFUND:
            return [self._event("incoming", "refunded", reserved=-int(pending), balance=amount)]
        if action == Action.REFUND_REVERSAL:
            return [self._event("incoming", "refundReversed", balance=-amount)]
        if action == Action.REVERSE and pending:
            return [self._event("incoming", "cancelled", reserved=-int(pending))]
        if action != Action.CAPTURE:
            status = {Action.ADVISE: "authAdjustmentAuthorised", Action.REVERSE: "cancelled"}.get(action)
            return [self._event("outgoing", status or "expired", reserved=released)]
        deliveries = [self._event("outgoing", "captured", reserved=min(released, amount), balance=-amount)]
        if released > amount:  # A capture has no final flag: the rest expires.
            deliveries.append(self._event("outgoing", "expired", reserved=released - amount))
        return deliveries

    def _event(self, direction: str, status: str, **changes: int) -> Delivery:
        events = self.histories[direction]
        mutation = {name: self._amount(change)["value"] for name, change in changes.items()}
        event = {"id": f"EV{self.new_id()}", "status": status, "type": "accounting", "bookingDate": self.time}
        events.append(event | {"mutations": [{"currency": self.currency} | mutation]})
        first = max(abs(events[0]["mutations"][0].get(name, 0)) for name in _REGISTERS)
        transfer = {
            "id": self._transfer_id(direction),
            "type": "payment",
            "category": "issuedCard",
            "direction": direction,
            "status": status,
            "amount": {"currency": self.currency, "value": first},
            "balances": [{"currency": self.currency} | self._totals(direction)],
            "categoryData": {"processingType": "ecommerce" if self.shop.online else "pos"},
            "counterparty": {"merchant": self._merchant()},
            "events": events,
            "paymentInstrument": {"id": self.card},
            "sequenceNumber": len(events),
        }
        type = f"balancePlatform.transfer.{'updated' if len(events) > 1 else 'created'}"
        return self.delivery(
            "events", f"transfer {status}", {"data": transfer, "environment": "test", "type": type}
        )

    def _totals(self, direction: str) -> dict[str, int]:
        mutations = [event["mutations"][0] for event in self.histories[direction]]
        return {name: sum(mutation.get(name, 0) for mutation in mutations) for name in _REGISTERS}

    def _transfer_id(self, direction: str) -> str:
        return self.id if direction == "outgoing" else f"{self.id}R"

    def _amount(self, minor: int) -> dict[str, Any]:
        scale = SCALES.get(self.currency)
        return {"currency": self.currency, "value": round(minor / scale) if scale else minor}

    def _merchant(self) -> dict[str, Any]:
        shop = self.shop
        return {"merchantId": shop.id, "mcc": shop.mcc, "name": shop.name, "country": shop.country_alpha3}
