"""What fields and error codes mean. A field means the same wherever it stands, unless a struct is named."""

from typing import Any

from holds.outcomes import DECLINES, Code

INTRODUCTION = """\
A card authorisation hold engine on an append-only, double-entry ledger.

Send an API key as `Authorization: Bearer KEY`. An amount is an integer of minor units, a currency an \
ISO 4217 code, and a time RFC 3339 with an offset. An unknown field or query parameter is refused.

A request that moves money needs an `Idempotency-Key`. The same key with the same request gives the same \
answer, for ever, with `Idempotent-Replayed: true`. A 2xx is durable. After a 503 or no answer, send the \
request again with the same key.

An error is `application/problem+json` (RFC 9457) with a stable `code`. A list is `data` and `next`: pass \
`next` as `after` to get the next page.\
"""

CODES: dict[Code, str] = DECLINES | {
    Code.INVALID_REQUEST: "The request is malformed. `detail` names the field.",
    Code.CARD_DATA_REFUSED: "The request holds a card number or a security code, which are never stored.",
    Code.UNAUTHORIZED: "The API key or the signature is missing or wrong.",
    Code.FORBIDDEN: "The API key lacks a scope that the request needs. `force: true` needs `force` too.",
    Code.NOT_FOUND: "Something that the request names does not exist.",
    Code.METHOD_NOT_ALLOWED: "This address does not take that method.",
    Code.ALREADY_EXISTS: "This id is already in use for something else.",
    Code.CURRENCY_MISMATCH: "An account is in another currency.",
    Code.HOLD_CLOSED: "The hold has been captured in full, voided, declined or has expired.",
    Code.EXCEEDS_HOLD: "The amount is more than is held.",
    Code.EXCEEDS_CAPTURED: "The amount is more than is left to give back.",
    Code.ALREADY_REVERSED: "This transaction has already been reversed.",
    Code.NOT_REVERSIBLE: "This kind of transaction has an undo of its own.",
    Code.NOT_LINKABLE: "These two cannot belong together.",
    Code.ALREADY_APPLIED: "The message has already been applied.",
    Code.ACCOUNT_IN_USE: "An account can close only at zero, with nothing held.",
    Code.BEFORE_IMPORT: "It occurred before the account was imported, so its opening balance includes it.",
    Code.WRONG_STATUS: "The payout, item or hold is not in a state that allows this.",
    Code.AMOUNT_MISMATCH: "The item and its match are for different amounts.",
    Code.BALANCE_TOO_LARGE: "A balance would pass 2^53 - 1.",
    Code.TOO_LARGE: "The body is over the size limit.",
    Code.IDEMPOTENCY_CONFLICT: "This key was used for a different request.",
    Code.INTERNAL_ERROR: "The request failed because of a fault in the service.",
    Code.UNAVAILABLE: "Not acknowledged. Send the request again with the same key.",
    Code.OVERLOADED: "Too many requests are waiting. Send this one again with the same key.",
}

# The meaning, and a value for the examples of answers. None leaves the value to the field's type.
FIELDS: dict[str, tuple[str, Any]] = {
    "Acceptor.id": ("If it names a registered merchant, captures are owed to it.", "hotel"),
    "CardProfile.replaces": ("A lost card, whose controls and usage this one inherits.", None),
    "Customer.id": ("Your id for the account.", "alice"),
    "Endpoint.after": ("Each event up to this cursor has been tried.", "20000"),
    "Endpoint.status": ("`active` or `disabled`.", "active"),
    "EndpointBody.after": ("The event to carry on from. By default, the latest.", None),
    "Entry.amount": ("In minor units. A positive entry raises the account's balance.", 5000),
    "Event.type": ("What happened.", "hold.opened"),
    "EventFilter.type": ("Types or families such as `hold.*`, with commas between.", None),
    "HoldEvent.type": ("What happened to the hold.", "authorize"),
    "Hold.id": ("The hold's id.", "stay_1"),
    "Hold.status": ("`open`, `captured`, `declined`, `expired` or `voided`.", "open"),
    "InboxItem.status": ("Whether the message is still waiting.", "waiting"),
    "Line.amount": ("In minor units. A positive leg raises the account's balance.", None),
    "Merchant.id": ("Your id for the merchant.", "hotel"),
    "AccountSummary.source": ("`redis` or `postgresql`.", "redis"),
    "MerchantTotals.source": ("`redis` or `postgresql`.", "redis"),
    "Totals.source": ("`redis` or `postgresql`.", "redis"),
    "Problem.status": ("The HTTP status.", None),
    "Problem.type": ("Always `about:blank`: use `code`.", None),
    "account": ("An account's id.", "alice"),
    "actor": ("The API key, processor or job that did it.", "api"),
    "after": ("The `next` of the page before.", None),
    "allow_http": ("Permit an http:// address that is not on loopback.", None),
    "allow_partial": ("Approve as much as can be afforded.", None),
    "allowed_mccs": ("If given, only these merchant categories are approved.", None),
    "amount": ("In minor units.", 5000),
    "as_of": ("Everything that had committed by then is included.", None),
    "at": ("Count only what had occurred by then.", None),
    "authorized": ("The total that is approved.", 5000),
    "available": ("`posted` less `held`.", 95000),
    "balance": ("Which of the account's balances: `available` or `held`.", "available"),
    "balanced": ("Whether every currency sums to zero.", True),
    "bank_account": ("Which of our bank accounts pays it.", None),
    "bic": ("The bank's BIC.", None),
    "blocked_countries": ("Merchants in these countries are declined.", None),
    "blocked_mccs": ("These merchant categories are declined.", None),
    "by_type": ("What each type of transaction has done, over all time.", None),
    "capture": ("Authorise and capture in one step.", None),
    "captured": ("The total that is captured.", 0),
    "card": ("A card's token.", "card_1"),
    "channel": ("How the card was used, which bears on when the hold expires.", None),
    "charged_back": ("The total that disputes have given back.", 0),
    "code": ("Stable, and meant for programs.", None),
    "controls": ("Spend limits, and the merchants that are allowed.", None),
    "counter_account": ("The other leg. By default `system:funding:{currency}`.", None),
    "country": ("An ISO 3166 code.", "US"),
    "credit_limit": ("How far below zero the account may be spent.", 0),
    "currency": ("An ISO 4217 code.", "USD"),
    "cutoff": ("The time of day at which the merchant's business day ends.", None),
    "daily": ("The most that can be spent in a day.", None),
    "decline_reason": ("The error code, if it was declined.", None),
    "delay_days": ("Days until a capture is due to be paid.", None),
    "destination": ("The account that is credited.", None),
    "detail": ("An explanation, for people.", "There is no card `card_9`."),
    "dispute": ("The dispute's id.", None),
    "end_to_end_id": ("The payment's reference on the bank statement.", None),
    "entries": ("The legs, which sum to zero.", None),
    "event_types": ("Types, families such as `hold.*`, or `*`.", ["hold.*"]),
    "expires_at": ("When what is still held is released.", "2024-07-31T12:00:00Z"),
    "external_ref": ("A reference of your own, or the processor's.", None),
    "fee_bps": ("Our fee on each capture, in hundredths of a percent.", 150),
    "fee_fixed": ("Our fixed fee on each capture.", None),
    "final": ("Whether this closes the hold, releasing the rest.", None),
    "force": ("It has already happened at the network: never refuse it for funds, limits or order.", None),
    "forced": ("Whether it was reported as having already happened.", None),
    "has_more": ("Whether to ask again at once.", None),
    "held": ("Reserved by authorisations.", 5000),
    "hold": ("The hold.", "stay_1"),
    "iban": ("The bank account's IBAN.", None),
    "id": ("Its id.", "100000"),
    "known_at": ("Count only what had been recorded by then.", None),
    "leaf": ("The record's canonical encoding.", None),
    "limit": ("The most rows in a page.", None),
    "linked": ("The other half of an exchange.", None),
    "mcc": ("The merchant category code.", "7011"),
    "merchant": ("The merchant.", "hotel"),
    "metadata": ("Any JSON object of your own, up to 16 kB, with no card data.", None),
    "minimum_payout": ("Less than this waits for a later settlement.", 1),
    "monthly": ("The most that can be spent in a month.", None),
    "name": ("Its name.", "Harbour Hotel"),
    "network": ("The card network, whose rules say when the hold expires.", None),
    "next": ("Pass it as `after` to get the next page.", None),
    "occurred_at": ("When it happened in the world. In a request, now by default.", None),
    "path": ("The hashes beside the way from the leaf to the root.", None),
    "payable": ("Owed to the merchant.", 4200),
    "per_transaction": ("The most that one payment can be.", None),
    "posted": ("The balance, with what is held.", 100000),
    "processor": ("The processor's name.", "stripe"),
    "rate": ("A decimal: major units of the destination for one of the source.", None),
    "reason": ("Why.", "unknown_card"),
    "recorded_at": ("When the ledger learned of it.", None),
    "refunded": ("The total that is refunded.", 0),
    "requested": ("What was asked for, if only part was approved.", None),
    "reserve": ("Kept back from the merchant for now.", 0),
    "reserve_bps": ("The share of each capture that is kept back, in hundredths of a percent.", None),
    "reserve_days": ("How long the reserve is kept back.", None),
    "reverses": ("The transaction that this one reverses.", None),
    "source": ("The account that is debited.", None),
    "status": ("Its state.", "open"),
    "time_zone": ("An IANA name, such as `Europe/Berlin`.", None),
    "token": ("The processor's id for the card, never its number.", "card_1"),
    "total": ("The new authorised total.", None),
    "totals": ("By currency.", None),
    "transaction": ("The id of the ledger transaction that was posted.", "100000"),
    "type": ("What kind it is.", "deposit"),
    "uetr": ("The payment's UETR.", None),
    "voided": ("The total that is released.", 0),
    "waits_for": ("The card, account or hold whose arrival would let it through.", None),
}


def field(struct: str, name: str) -> tuple[str, Any]:
    return FIELDS.get(f"{struct}.{name}") or FIELDS.get(name) or ("", None)


def meaning(code: Code) -> str:
    return CODES.get(code) or code.replace("_", " ").capitalize() + "."
