"""The operations that the front answers itself: commands, batches and webhooks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from holds.access.scopes import OPERATION_SCOPES, Scope
from holds.api.commands import ACTIONS, BATCH, BATCH_COMMANDS_MAX, PATHS
from holds.api.openapi.operations import Operation
from holds.api.openapi.schemas import Schemas
from holds.bodies import HoldBody
from holds.fields import Id
from holds.outcomes import DECLINES, Code, HoldView, Problem, TransactionView
from holds.parsing import CREATIONS, HOLD_ACTIONS, KEY_LENGTH_MAX, OPERATIONS
from holds.processors import PROCESSORS

KEY = {"type": "string", "minLength": 1, "maxLength": KEY_LENGTH_MAX}

_DEBIT = (Code.INSUFFICIENT_FUNDS, Code.ACCOUNT_FROZEN, Code.ACCOUNT_CLOSED)
_ANY_MOVEMENT = (
    Code.BEFORE_IMPORT,
    Code.ACCOUNT_CLOSED,
    Code.CURRENCY_MISMATCH,
    Code.BALANCE_TOO_LARGE,
    Code.NOT_FOUND,
)


class _Note(NamedTuple):
    text: str  # A line of summary, and then the description.
    example: dict[str, Any] | None = None
    refusals: Sequence[Code] = ()


# In this order, the examples work on an empty ledger.
_NOTES = {
    "create_account": _Note(
        "Create an account.\nCreating it again with the same fields changes nothing.",
        {"id": "alice", "currency": "USD"},
    ),
    "create_card": _Note(
        "Create a card.\n`token` is the processor's id for the card, never its number.",
        {"token": "card_1", "account": "alice", "controls": {"per_transaction": 50000}},
        [Code.NOT_FOUND],
    ),
    "create_merchant": _Note(
        "Register a merchant.\nCaptures that name it are owed to it, and paid by settlement.",
        {"id": "hotel", "currency": "USD", "name": "Harbour Hotel", "fee_bps": 150},
    ),
    "create_bank_account": _Note(
        "Register one of our bank accounts.\nMerchants are paid from it, and its statements are reconciled.",
        {"id": "main", "currency": "EUR", "name": "Card Programme", "iban": "DE89370400440532013000"},
    ),
    "deposit": _Note(
        "Put money into an account.",
        {"account": "alice", "amount": 100000, "currency": "USD", "external_ref": "top-up-1"},
        _DEBIT,
    ),
    "withdraw": _Note(
        "Take money out of an account.", {"account": "alice", "amount": 2000, "currency": "USD"}, _DEBIT
    ),
    "transfer": _Note(
        "Move money between two accounts.",
        {"source": "alice", "destination": "system:fees:USD", "amount": 300, "currency": "USD"},
        _DEBIT,
    ),
    "exchange": _Note(
        "Convert between currencies.\nPosts two linked transactions, or neither. Rounds half to even.",
        {"source": "alice", "destination": "system:funding:EUR", "amount": 1000, "rate": "0.9312"},
        _DEBIT,
    ),
    "journal": _Note(
        "Post any balanced transaction.\nThe legs are in one currency and sum to zero."
        " Customers' legs are checked for funds, and held money cannot be touched.",
        {
            "entries": [
                {"account": "alice", "amount": -500, "currency": "USD"},
                {"account": "merchant:hotel", "amount": 450, "currency": "USD"},
                {"account": "system:fees:USD", "amount": 50, "currency": "USD"},
            ]
        },
        _DEBIT,
    ),
    "reverse": _Note(
        "Reverse a transaction.\nPosts its negation, once only. An exchange reverses both halves."
        " What a hold, a payout or reconciliation posted has an undo of its own.",
        {"external_ref": "ticket-42"},
        [*_DEBIT, Code.ALREADY_REVERSED, Code.NOT_REVERSIBLE],
    ),
    "authorize": _Note(
        "Authorise a payment.\nReserves money on `account`, or on the account behind `card`."
        " A decline is kept, and comes back in the error's `hold`.",
        {
            "id": "stay_1",
            "card": "card_1",
            "amount": 5000,
            "currency": "USD",
            "merchant": {"id": "hotel", "name": "Harbour Hotel", "mcc": "7011", "country": "US"},
        },
        list(DECLINES),
    ),
    "increment": _Note(
        "Add to a hold.\nAn `amount` of 0 only extends it.", {"amount": 1500}, [*DECLINES, Code.HOLD_CLOSED]
    ),
    "adjust": _Note(
        "Set a hold's total.\nAs after a fuel advice: it supersedes what occurred before it.",
        {"total": 6000},
        [*DECLINES, Code.HOLD_CLOSED],
    ),
    "void": _Note(
        "Release held money.\nWithout `amount`, all of it, and the hold closes.",
        {"amount": 1000},
        [Code.HOLD_CLOSED, Code.EXCEEDS_HOLD],
    ),
    "capture": _Note(
        "Capture held money.\nWithout `amount`, all of it. Unless `final` is false, the rest is released.",
        {"amount": 4200},
        [Code.HOLD_CLOSED, Code.EXCEEDS_HOLD],
    ),
    "refund": _Note(
        "Give captured money back.\nWithout `amount`, all that has not been given back yet.",
        {"amount": 700},
        [Code.EXCEEDS_CAPTURED],
    ),
    "chargeback": _Note(
        "Credit the cardholder for a dispute.\nOne credit for each dispute id, whoever reports it.",
        {"dispute": "dispute_1", "amount": 1000},
        [Code.EXCEEDS_CAPTURED],
    ),
    "chargeback_reversal": _Note(
        "Take a dispute's credit back.",
        {"dispute": "dispute_1", "amount": 1000},
        [*_DEBIT, Code.EXCEEDS_CAPTURED],
    ),
    "reassign": _Note(
        "Give a merchant what this hold owes to the network.\nIt takes neither `force` nor `occurred_at`.",
        {"merchant": {"id": "hotel"}},
        [Code.WRONG_STATUS, Code.CURRENCY_MISMATCH],
    ),
}


def operations(schemas: Schemas) -> Iterator[Operation]:
    paths = {op: path for path, op in PATHS.items() if op != BATCH}
    paths |= {op: f"/v1/{collection}/{{id}}/{action}" for (collection, action), op in ACTIONS.items()}
    for op in [*_NOTES, *sorted(paths.keys() - _NOTES.keys())]:
        yield _command(op, paths[op])
    yield _batch(schemas)
    for processor in PROCESSORS:
        yield from (
            each for each in _webhooks(processor.name) if processor.asks or each.path.endswith("/events")
        )


def _command(op: str, path: str) -> Operation:
    body, note = OPERATIONS[op], _NOTES.get(op) or _Note(op.replace("_", " ").capitalize() + ".")
    summary, _, description = note.text.partition("\n")
    refusals = [*note.refusals, Code.CARD_DATA_REFUSED]
    if op in CREATIONS or issubclass(body, HoldBody):
        refusals.append(Code.ALREADY_EXISTS)
    return Operation(
        method="post",
        path=path,
        name=op,
        summary=summary,
        description=description,
        status=201,
        body=body,
        answers=CREATIONS.get(op) or (HoldView if issubclass(body, HoldBody) else TransactionView),
        refusals=refusals if op in CREATIONS else [*refusals, *_ANY_MOVEMENT],
        keyed=op not in CREATIONS,
        scopes=[OPERATION_SCOPES.get(op, Scope.ADMIN)],
        example=note.example,
    )


def _batch(schemas: Schemas) -> Operation:
    commands = {"oneOf": [_batch_item(schemas, op) for op in OPERATIONS if op != "reverse"]}
    bodies = [schemas.of(type) for type in (HoldView, TransactionView, *CREATIONS.values(), Problem)]
    result = _object(status={"type": "integer", "examples": [201]}, body={"anyOf": bodies})
    purchase = {"id": "coffee_1", "card": "card_1", "amount": 450, "currency": "USD"}
    return Operation(
        method="post",
        path="/v1/batch",
        name=BATCH,
        summary="Run many commands.",
        description="Each command succeeds or fails alone, sees those before it, and shares its `key` with"
        " the single request. It has that request's fields, with `op`, `key` and, for an action, `hold`."
        " The API key needs each command's own scope.",
        scopes=[],
        body=_object(commands={"type": "array", "maxItems": BATCH_COMMANDS_MAX, "items": commands}),
        answers=_object(results={"type": "array", "items": result}),
        example={
            "commands": [
                {"op": "authorize", "key": "order-7", **purchase},
                {"op": "capture", "key": "order-7", "hold": "coffee_1"},
            ]
        },
    )


def _batch_item(schemas: Schemas, op: str) -> dict[str, Any]:
    own: dict[str, Any] = {"op": {"const": op}}
    if op not in CREATIONS:
        own["key"] = KEY
    if op in HOLD_ACTIONS:
        own["hold"] = schemas.of(Id)
    body = schemas.resolve(schemas.of(OPERATIONS[op]))
    name = "Batch" + op.title().replace("_", "")
    fields = {"properties": own | body["properties"], "required": [*own, *body["required"]]}
    return schemas.add(name, body | fields | {"title": name})


def _object(**fields: Any) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _webhooks(processor: str) -> Iterator[Operation]:
    for endpoint, summary in (
        ("authorize", "Approve or decline a payment in real time."),
        ("events", "Take what has happened. It is acknowledged once it is durably applied or stored."),
    ):
        yield Operation(
            method="post",
            path=f"/webhooks/{processor}/{endpoint}",
            name=f"{processor}_{endpoint}",
            summary=summary,
            description="The body and the answer are in the processor's own format, and unknown fields are"
            f" ignored. It is signed with `HOLDS_{processor.upper()}_SECRET`, without which this is a 404.",
            body={"type": "object"},
            answers={},
            refusals=[Code.UNAUTHORIZED, Code.NOT_FOUND],
        )
