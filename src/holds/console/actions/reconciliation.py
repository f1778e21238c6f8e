"""Uploading statements, and clearing suspense."""

from collections.abc import Iterator, Mapping
from typing import Literal, Self, get_args, get_origin, get_type_hints

import msgspec

from holds.access.scopes import Scope
from holds.console.actions.action import Action, Done, Input, Order, Review
from holds.console.formats import money, plural, url, words
from holds.fields import Id, record_id
from holds.node import Node
from holds.parsing import convert, invalid
from holds.reconciliation import actions, files
from holds.reconciliation.formats import FILE_BYTES_MAX, ReadOptions
from holds.reconciliation.lines import get_line
from holds.settlement.desk import open_desk

WARNINGS_SHOWN_MAX = 5
_NO_OR_YES = (("", "No"), ("true", "Yes"))


def _reading_options() -> Iterator[Input]:
    """One for each of ReadOptions, by the name that a file's errors call it."""
    for name, hint in get_type_hints(ReadOptions, include_extras=True).items():
        type, meta = get_args(hint)
        values = [value for each in get_args(type) if get_origin(each) is Literal for value in get_args(each)]
        choices = (("", "Work it out"), *((value, value) for value in values)) if values else ()
        choices = _NO_OR_YES if type is bool else choices
        yield Input(name, words(name), meta.description, required=False, choices=choices, folded=True)


class UploadStatement(Action):
    name, title = "upload_statement", "Upload file"
    effect = (
        "Each line will be matched to the ledger, and the rest posted to suspense."
        " A file that was uploaded before changes nothing."
    )
    inputs = (
        Input(
            "file",
            "File",
            "A bank statement, as camt.053 or CSV, or a processor's settlement report.",
            "file",
        ),
        Input(
            "dry_run", "Only check it", "If yes, the file is read and nothing is kept.", choices=_NO_OR_YES
        ),
        *_reading_options(),
        Input("token_map", "Token map", "For a Marqeta report.", "file", required=False, folded=True),
    )
    upload_bytes_max = FILE_BYTES_MAX

    options: dict[str, str] = msgspec.field(default_factory=dict)
    dry_run: bool = False

    @classmethod
    def of(cls, fields: Mapping[str, str]) -> Self:
        options = {name: fields[name] for name in ReadOptions.__struct_fields__ if fields.get(name)}
        return cls(options=options, dry_run=bool(fields.get("dry_run")))

    async def review(self, node: Node) -> Review:
        return Review(url("statements"))

    async def run(self, order: Order) -> Done:
        if not (upload := order.uploads.get("file")):
            raise invalid("Choose a file.")
        try:
            options = msgspec.convert(self.options, ReadOptions, strict=False)
        except msgspec.ValidationError as error:
            raise invalid(error) from None
        token_map = order.uploads["token_map"].content if "token_map" in order.uploads else None
        arguments = [files.File(upload.name, lambda: upload.content)], options, token_map
        if self.dry_run:
            reading = await files.preview(order.node, *arguments)
            held = [(each.entries, each.net, each.currency) for each in reading.statements]
            held += [(each.rows, each.net, each.currency) for each in reading.reports]
            lines = "; ".join(f"{plural(count, 'line')}, net {money(net, code)}" for count, net, code in held)
            notice = f"Nothing was kept. The file has {lines or 'no lines'}."
        else:
            async with open_desk(order.node, order.caller.actor) as desk:
                reading = done = await files.reconcile(desk, *arguments)
            notice = (
                f"Imported {plural(done.imported, 'new line')}: {done.matched:,} matched,"
                f" {done.unmatched:,} to suspense, {done.cleared:,} cleared from it."
            )
        if reading.errors:
            raise invalid(reading.errors[0])
        warnings = reading.warnings[:WARNINGS_SHOWN_MAX]
        if more := len(reading.warnings) - len(warnings):
            warnings.append(f"And {plural(more, 'more warning')}.")
        return Done("\n".join([notice, *warnings]))


class _OnItem(Action):
    id: Id

    async def review(self, node: Node) -> Review:
        async with node.pool.acquire() as db:
            line = await get_line(db, record_id(self.id))
        entry = line.entry if line.statement_id else None
        facts = {
            "Money in" if line.amount > 0 else "Money out": money(abs(line.amount), line.currency),
            "Account": line.account,
            "Date": str(line.day),
            "Counterparty": entry.counterparty if entry else None,
            "Text": entry.text if entry else line.row.id,
            "Now": line.target,
        }
        return Review(url("suspense", self.id), facts)


class MatchItem(_OnItem):
    name, title = "match_item", "Match item"
    effect = (
        "The item will leave suspense, as the bank's or processor's side of something already in the ledger."
    )
    inputs = (
        Input(
            "kind",
            "It is",
            "",
            choices=(
                ("transaction", "A transaction"),
                ("payout", "A payout"),
                ("file", "A whole payment file"),
                ("processor_day", "The payment of a processor's day"),
            ),
        ),
        Input(
            "target", "Id", "The id of the transaction or payout, the file's name, or the day's reference."
        ),
        Input(
            "difference",
            "Write off any difference",
            "Such as a bank's charge. It goes to losses.",
            choices=_NO_OR_YES,
        ),
    )

    kind: str = ""
    target: str = ""
    difference: str = ""

    async def run(self, order: Order) -> Done:
        fields = {
            self.kind: self.target,
            "write_off_difference": bool(self.difference),
            "reason": order.reason,
        }
        async with open_desk(order.node, order.caller.actor) as desk:
            item = await actions.match(desk, record_id(self.id), convert(fields, actions.Matching))
        return Done(f"The item is matched to {item.target}.", url("suspense"))


class AssignItem(_OnItem):
    name, title = "assign_item", "Assign item"
    effect = (
        "The item will leave suspense. Money in is credited to the account, and money out is debited from it."
    )
    inputs = (
        Input("account", "Account", "A customer's id, or one of the programme's, such as `system:fees:EUR`."),
        Input(
            "force",
            "Debit it regardless",
            "Even if the account cannot afford it, or is frozen. This needs the scope `force`.",
            choices=_NO_OR_YES,
            folded=True,
        ),
    )

    account: str = ""
    force: str = ""

    async def run(self, order: Order) -> Done:
        if self.force:
            order.caller.require(Scope.FORCE)
        fields = {"account": self.account, "force": bool(self.force), "reason": order.reason}
        async with open_desk(order.node, order.caller.actor) as desk:
            await actions.assign(desk, record_id(self.id), convert(fields, actions.Assignment))
        return Done(f"The item is assigned to {self.account}.", url("suspense"))


class WriteOffItem(_OnItem):
    name, title = "write_off_item", "Write off item"
    effect = "The item will leave suspense, and its amount go to the programme's losses."

    async def run(self, order: Order) -> Done:
        async with open_desk(order.node, order.caller.actor) as desk:
            await actions.write_off(desk, record_id(self.id), actions.Action(reason=order.reason))
        return Done("The item is written off.", url("suspense"))


class UnmatchItem(_OnItem):
    name, title = "unmatch_item", "Put back in suspense"
    effect = "What was done with the item will be reversed, and it will stay open until someone clears it."

    async def run(self, order: Order) -> Done:
        async with open_desk(order.node, order.caller.actor) as desk:
            await actions.unmatch(desk, record_id(self.id), actions.Action(reason=order.reason))
        return Done("The item is back in suspense.")


ACTIONS = (UploadStatement, MatchItem, AssignItem, WriteOffItem, UnmatchItem)
