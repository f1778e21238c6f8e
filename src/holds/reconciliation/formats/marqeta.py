"""Reads Marqeta's clearing or settlement detail, with the map from its tokens to the webhooks' tokens."""

from msgspec.structs import replace

from . import values
from .errors import FileError, at, quoted
from .json_pages import Pages
from .options import ReadOptions
from .records import Contents, Report, ReportRow
from .report_table import drop_notes, purchase_sign, report_dates
from .table import Layout, Table, from_csv, from_records, simplify

LAYOUT = Layout(
    headings={
        "token": "transaction_token",
        "core_token": "core_api_transaction_token",
        "initiating_token": "initiating_transaction_token",
        "id": "transentry_token",
        "account_group": "account_group",
        "type": "transaction_type",
        "date": "settlement_date, post_date",
        "network": "network",
        "currency": "currency, currency_code, settlement_currency",
        "amount": "amount, transaction_amount, settlement_amount",
    },
    required=("token", "amount"),
)
SIGNATURE = Layout(LAYOUT.headings, required=("token", "account_group|id|initiating_token|core_token"))
_TOKEN_MAP = Layout(
    LAYOUT.headings,
    required=("token", "core_token"),
    advice="it needs the columns transaction_token and core_api_transaction_token",
)


def read(source: str | Pages, options: ReadOptions, token_map: str | Pages | None) -> Contents:
    table = _table(source, LAYOUT, options)
    warnings = drop_notes(table)
    sign = purchase_sign(options)
    core_tokens = _core_tokens(table)
    if token_map is not None:
        with at("the token map"):
            core_tokens |= _core_tokens(_table(token_map, _TOKEN_MAP, ReadOptions()))
    elif table.rows and not core_tokens:
        raise FileError(
            "Marqeta's report does not use the tokens of its webhooks; send the token map "
            "(/views/transactiontoken) with it, or add a core_api_transaction_token column"
        )
    # One clearing comes as several lines: the purchase, and each fee on it.
    rows: dict[str, ReportRow] = {}
    for line, (currency, (amount,)), day in zip(
        table.rows, table.money("amount"), report_dates(table), strict=True
    ):
        token = table.id(line, "token") or table.id(line, "id")
        if amount is None or not token:
            raise FileError(f"{line.place}: the amount or the transaction_token is empty")
        row_id = f"{day}:{token}:{currency}"
        row = rows.get(row_id) or ReportRow(
            id=row_id,
            kind="fee",
            type=table.text(line, "type"),
            report_date=day,
            currency=currency,
            gross=0,
            transaction_id=core_tokens.get(token),
            payment_id=core_tokens.get(table.id(line, "initiating_token")),
            network=table.text(line, "network").lower() or None,
        )
        rows[row_id] = _add(row, sign * amount, table.text(line, "account_group"), table.text(line, "type"))
    # A row is imported only once, so a better map could not mend it later.
    if unmapped := [
        row.id for row in rows.values() if row.gross and not (row.transaction_id or row.payment_id)
    ]:
        fault = f"the token map lacks {len(unmapped)} of the transactions, such as {quoted(unmapped[0])}"
        if not options.accept_gap:
            raise FileError(
                f"{fault}; send a newer map, or set the option accept_gap to put them in suspense"
            )
        warnings += (fault,)
    has_more = isinstance(source, Pages) and source.has_more
    report = Report(processor="marqeta", rows=tuple(rows.values()), is_complete=not has_more)
    return Contents(format="marqeta", report=report, warnings=warnings)


def _table(source: str | Pages, layout: Layout, options: ReadOptions) -> Table:
    if isinstance(source, Pages):
        return from_records(source.records, layout, replace(options, decimal_mark="point"))
    return from_csv(source, layout, options)


def _core_tokens(table: Table) -> dict[str, str]:
    core_tokens: dict[str, str] = {}
    for row in table.rows:
        token, core_token = table.id(row, "token"), table.id(row, "core_token")
        if token and core_token and core_tokens.setdefault(token, core_token) != core_token:
            raise FileError(f"{row.place}: the token {quoted(token)} is mapped to two different ones")
    return core_tokens


def _add(row: ReportRow, amount: int, account_group: str, type_: str) -> ReportRow:
    if "interchange" in simplify(account_group):
        return replace(row, interchange=row.interchange + amount)
    if "fee" in simplify(account_group):
        return replace(row, fees=row.fees + amount)
    gross = row.gross + amount
    return replace(row, gross=gross, type=type_, kind=values.row_kind(type_, gross))
