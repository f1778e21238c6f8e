"""Actions on processors' messages, and on captures that came with no authorisation."""

from holds.console.actions.action import Action, Done, Input, Order, Review, succeeded
from holds.console.formats import money, url, when, words
from holds.fields import Id
from holds.inbox import actions
from holds.inbox.linking import link_capture
from holds.node import Node
from holds.outcomes import Code, HoldView, Refusal, found
from holds.queries.holds import read_holds
from holds.queries.inbox import InboxItem


class _OnMessage(Action):
    id: Id

    async def review(self, node: Node) -> Review:
        item = await actions.read(node, self.id)
        if item.status == "applied":
            raise Refusal(Code.ALREADY_APPLIED, "This message has already been applied.")
        facts: dict[str, str | None] = {
            "Message": f"{words(item.processor)} {item.kind}",
            "Its id": item.message_id,
            "Why it waits": item.detail.replace("`", ""),
        }
        return Review(url("inbox", self.id), facts)


def _tried(item: InboxItem) -> Done:
    return Done(
        "The message is applied." if item.status == "applied" else "It was tried, and it still waits."
    )


class RetryMessage(_OnMessage):
    name, title = "retry_message", "Try now"
    effect = "The message will be tried at once. It is never applied twice."

    async def run(self, order: Order) -> Done:
        return _tried(await actions.retry(order.node, self.id, {"reason": order.reason}, order.caller.actor))


class AssignMessage(_OnMessage):
    name, title = "assign_message", "Assign message"
    effect = "The message will be applied to what you name, whatever it names itself. That moves money."
    inputs = (
        Input(
            "kind",
            "It is about",
            "",
            choices=(("card", "A card"), ("account", "An account"), ("hold", "A payment")),
        ),
        Input("target", "Id", "The card's token, or the id of the account or payment."),
    )

    kind: str = ""
    target: str = ""

    async def run(self, order: Order) -> Done:
        fields = {self.kind: self.target, "reason": order.reason}
        return _tried(await actions.assign(order.node, self.id, fields, order.caller.actor))


class DismissMessage(_OnMessage):
    name, title = "dismiss_message", "Dismiss message"
    effect = "The message will be kept, but no longer tried, and its money will not be posted."

    async def run(self, order: Order) -> Done:
        await actions.dismiss(order.node, self.id, {"reason": order.reason}, order.caller.actor)
        return Done("The message is dismissed.")


class LinkCapture(Action):
    name, title = "link_capture", "Link capture"
    effect = "The capture will count as this hold's, and the hold's money will be released."
    inputs = (Input("hold", "Hold", "The id of an open hold on the same account."),)

    id: Id
    hold: str = ""

    async def review(self, node: Node) -> Review:
        async with node.pool.acquire() as db:
            capture: HoldView = found((await read_holds(db, [self.id])).get(self.id), "payment").view()
        facts = {
            "Capture": capture.id,
            "Account": capture.account,
            "Merchant": capture.merchant.name or capture.merchant.id if capture.merchant else None,
            "Captured": f"{money(capture.captured, capture.currency)}, on {when(capture.created_at)} UTC",
        }
        return Review(url("exceptions", show="unmatched"), facts)

    async def run(self, order: Order) -> Done:
        fields = {"hold": self.hold, "reason": order.reason}
        succeeded(await link_capture(order.node, self.id, fields, order.key, order.caller.actor))
        return Done(f"The capture is linked, and {self.hold} is released.")


ACTIONS = (RetryMessage, AssignMessage, DismissMessage, LinkCapture)
