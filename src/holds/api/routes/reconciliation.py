"""Statements and reports, suspense, and the reconciliation report."""

from collections.abc import Awaitable, Callable
from datetime import date
from hashlib import sha256
from inspect import getdoc
from typing import Any, TypeVar

from litestar import Response, get, post
from litestar.datastructures import UploadFile
from litestar.handlers import HTTPRouteHandler

from holds.access.scopes import Caller, Scope
from holds.api.routes.back_office import Formatted, Incoming, TableFormat, at_desk, csv_file
from holds.api.routes.common import Paging, Query, found, read_fields, respond
from holds.api.wire import read_body
from holds.card_data import refuse_card_data
from holds.fields import AccountName, Id, Reference, record_id
from holds.node import Node
from holds.outcomes import Code, Outcome, Refusal
from holds.parsing import convert, invalid
from holds.queries.paging import Page
from holds.reconciliation import actions, files, processors, report, suspense
from holds.reconciliation.formats import FILE_BYTES_MAX, FileError, ReadOptions, check_size
from holds.reconciliation.lines import Status
from holds.settlement.desk import Desk, open_desk

_Action = TypeVar("_Action", bound=actions.Action)


class Upload(ReadOptions, kw_only=True):
    name: Reference | None = None
    dry_run: bool = False


class StatementFilter(Paging):
    bank_account: Id | None = None


class ItemFilter(Paging):
    status: Status = "open"
    account: AccountName | None = None
    format: TableFormat = "json"


class DayFilter(Query):
    processor: Id | None = None
    first_day: date | None = None
    last_day: date | None = None


@post(
    "/statements",
    needs=Scope.OPERATE,
    takes=["application/xml", "text/csv", "application/json", "multipart/form-data"],
    answers=files.Reconciliation,
    refusals=[Code.TOO_LARGE, Code.IDEMPOTENCY_CONFLICT],
)
async def post_statement(node: Node, request: Incoming, actor: str, query: Upload) -> Response[bytes]:
    """Reconcile a bank statement or a processor's report.

    The file is the body, or the part `file` of a form, beside Marqeta's `token_map`. Sending it again
    changes nothing, so an `Idempotency-Key` is optional.
    """
    data, token_map = await _read_upload(request)
    upload = [files.File(query.name, lambda: data)]

    def accepted(result: files.Reading) -> files.Reading:
        if result.errors:
            raise invalid(result.errors[0])
        return result

    async def reconcile(desk: Desk) -> files.Reading:
        return accepted(await files.reconcile(desk, upload, query, token_map))

    if query.dry_run:
        return respond(Outcome(201, accepted(await files.preview(node, upload, query, token_map))))
    if "idempotency-key" in request.headers:
        asked = query, *(sha256(part or b"").hexdigest() for part in (data, token_map))
        return await at_desk(node, request, "reconcile", asked, reconcile)
    async with open_desk(node, actor) as desk:  # A file that comes twice is known by its contents.
        return respond(Outcome(201, await reconcile(desk)))


async def _read_upload(request: Incoming) -> tuple[bytes, bytes | None]:
    """The file and, if it came in a form, any token map beside it."""
    length = int(request.headers.get("content-length", "0"))
    try:
        check_size(length)
    except FileError as error:
        raise Refusal(Code.TOO_LARGE, str(error)) from None
    if request.content_type[0] != "multipart/form-data":
        return await read_body(request.receive, FILE_BYTES_MAX), None
    if not length:
        raise invalid("A form needs a `Content-Length` header.")
    parts = await request.form()
    if "file" not in parts or not all(isinstance(part, UploadFile) for part in parts.values()):
        raise invalid("A form takes one file named `file`, and may have one named `token_map`.")
    return await parts["file"].read(), await parts["token_map"].read() if "token_map" in parts else None


@get("/statements")
async def get_statements(node: Node, query: StatementFilter) -> Page[report.StoredStatement]:
    """List imported bank statements, with what came of their lines."""
    async with node.pool.acquire() as db:
        return await report.list_statements(db, query.window, query.bank_account)


@get("/statements/{id:str}/lines")
async def get_statement_lines(node: Node, id: str, query: Paging) -> Page[suspense.Item]:
    """List a statement's lines, with what each was matched to."""
    async with node.pool.acquire() as db:
        return await suspense.list_statement_lines(db, query.window, found(record_id(id), "statement"))


@get("/reconciliation", answers=report.Report)
async def get_report(node: Node, query: Formatted) -> Response[report.Report]:
    """Compare each bank account's balance with the ledger's, as JSON or CSV."""
    async with node.pool.acquire() as db:
        result = await report.read_report(db)
    return (
        csv_file(report.report_rows(result), "reconciliation.csv")
        if query.format == "csv"
        else Response(result)
    )


@get("/processor-days")
async def get_processor_days(node: Node, query: DayFilter) -> Page[processors.ProcessorDay]:
    """List the net that is owed to each processor for each day.

    Without `first_day`, it covers the 31 days up to `last_day` or today.
    """
    async with node.pool.acquire() as db:
        return Page(
            await processors.processor_days(db, query.processor, query.first_day, query.last_day), None
        )


@get("/suspense")
async def get_suspense(node: Node) -> suspense.Suspense:
    """Read the suspense balances, and the ages of the open items."""
    async with node.pool.acquire() as db:
        return await suspense.suspense_summary(db)


@post("/suspense/retry", needs=Scope.OPERATE, answers=files.Reconciliation, keyed=True)
async def retry_items(node: Node, request: Incoming) -> Response[bytes]:
    """Try the open items again."""
    convert(await read_fields(request), Query)
    return await at_desk(
        node, request, "retry", None, lambda desk: files.reconcile(desk, [], ReadOptions(), None)
    )


@get("/suspense/items", answers=Page[suspense.Item])
async def get_items(node: Node, query: ItemFilter) -> Response[Page[suspense.Item]]:
    """List items in suspense. As CSV, all of them come at once."""
    async with node.pool.acquire() as db:
        if query.format == "csv":
            items = await suspense.all_items(db, query.status, query.account)
            return csv_file(suspense.item_rows(items), f"suspense-{query.status}.csv")
        return Response(await suspense.list_items(db, query.window, query.status, query.account))


@get("/suspense/items/{id:str}")
async def get_item(node: Node, id: str) -> suspense.Item:
    """Read an item, or any other line of a statement or report."""
    async with node.pool.acquire() as db:
        return await suspense.read_item(db, record_id(id))


@get("/suspense/items/{id:str}/events")
async def get_item_events(node: Node, id: str) -> Page[suspense.ItemEvent]:
    """List what was done with an item, by whom and why."""
    async with node.pool.acquire() as db:
        return Page(await suspense.item_history(db, record_id(id)), None)


def _action(
    name: str,
    type: type[_Action],
    act: Callable[[Desk, int | None, _Action], Awaitable[suspense.Item]],
    *refusals: Code,
) -> HTTPRouteHandler:
    @post(
        f"/suspense/items/{{id:str}}/{name}",
        needs=Scope.OPERATE,
        summary=getdoc(act),
        body=type,
        answers=suspense.Item,
        refusals=[Code.WRONG_STATUS, *refusals],
        keyed=True,
    )
    async def act_on_item(node: Node, request: Incoming, id: str, caller: Caller) -> Response[bytes]:
        body = convert(await read_fields(request), type)
        refuse_card_data(body.reason, "reason")
        if getattr(body, "force", False):
            caller.require(Scope.FORCE)
        return await at_desk(node, request, name, body, lambda desk: act(desk, record_id(id), body))

    return act_on_item


ROUTES: list[Any] = [
    post_statement,
    get_statements,
    get_statement_lines,
    get_report,
    get_processor_days,
    get_suspense,
    retry_items,
    get_items,
    get_item,
    get_item_events,
    _action("match", actions.Matching, actions.match, Code.AMOUNT_MISMATCH),
    _action(
        "assign",
        actions.Assignment,
        actions.assign,
        Code.CURRENCY_MISMATCH,
        Code.INSUFFICIENT_FUNDS,
        Code.ACCOUNT_FROZEN,
        Code.ACCOUNT_CLOSED,
    ),
    _action("write-off", actions.Action, actions.write_off),
    _action("unmatch", actions.Action, actions.unmatch),
]
