"""What each of Marqeta's transaction types means."""

from holds.commands import Kind

_CASH = ("", ".cashback", ".atm.withdrawal", ".quasi.cash")
_DUAL_MESSAGE = ("authorization", "pindebit.authorization", "account.funding.authorization")
_DISPUTE_STEPS = ("", ".provisional.credit", ".provisional.debit", ".reversal", ".completed", ".writeoff")

_AUTHORIZATIONS = {*_DUAL_MESSAGE, *(f"authorization{cash}" for cash in _CASH)}
_BALANCE_INQUIRIES = {"balanceinquiry", "pindebit.balanceinquiry"}
_PENDING_CREDITS = {"refund.authorization", "original.credit.authorization"}
_CREDITS = {"refund", "pindebit.refund", "original.credit.auth_plus_capture"}
_NO_MONEY = {
    *_BALANCE_INQUIRIES,
    *(credit + change for credit in _PENDING_CREDITS for change in ("", ".advice", ".reversal")),
}

STAND_IN = "authorization.standin"
# Authorised and posted by one message.
SINGLE_MESSAGE = {
    *(f"pindebit{cash}" for cash in _CASH),
    "pindebit.quasicash",
    "account.funding.auth_plus_capture",
}
# Whether these are a credit, a debit or neither is in their `impacted_amount`.
BY_IMPACT = {
    *(
        f"{origin}.chargeback{step}"
        for origin in ("authorization.clearing", "pindebit")
        for step in _DISPUTE_STEPS
    ),
    *(
        "dispute.credit",
        "dispute.debit",
        "credit.adjustment",
        "debit.adjustment",
        "pindebit.credit.adjustment",
    ),
}

QUESTIONS: dict[str, Kind] = {
    **dict.fromkeys(_AUTHORIZATIONS | SINGLE_MESSAGE, Kind.AUTHORIZE),
    "authorization.incremental": Kind.INCREMENT,
    **dict.fromkeys(_PENDING_CREDITS | _CREDITS, Kind.CHECK_CREDIT),
    **dict.fromkeys(_BALANCE_INQUIRIES, Kind.CHECK_BALANCE),
}
EFFECTS: dict[str, Kind] = {
    **dict.fromkeys({*_AUTHORIZATIONS, *SINGLE_MESSAGE, STAND_IN}, Kind.AUTHORIZE),
    "authorization.incremental": Kind.INCREMENT,
    "authorization.advice": Kind.ADJUST,
    **{f"{first}.reversal": Kind.VOID for first in _DUAL_MESSAGE},
    **{f"{first}.reversal.issuerexpiration": Kind.EXPIRE for first in _DUAL_MESSAGE},
    **{f"{first}.clearing": Kind.CAPTURE for first in _DUAL_MESSAGE},
    **{f"authorization.clearing{cash}": Kind.CAPTURE for cash in _CASH},
    "pindebit.reversal": Kind.CAPTURE_REVERSAL,
    "account.funding.auth_plus_capture.reversal": Kind.CAPTURE_REVERSAL,
    **dict.fromkeys({*_CREDITS, *(f"{credit}.clearing" for credit in _PENDING_CREDITS)}, Kind.REFUND),
    "pindebit.refund.reversal": Kind.REFUND_REVERSAL,
    "original.credit.auth_plus_capture.reversal": Kind.REFUND_REVERSAL,
}


def moves_no_money(type: str) -> bool:
    # Under JIT funding, gpa.credit and gpa.debit mirror the funding of a payment that has its own events.
    return (
        type in _NO_MONEY
        or type.startswith(("token.", "gpa.credit", "gpa.debit"))
        or "pin" in type.split(".")
    )
