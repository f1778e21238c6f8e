"""Actions on accounts, cards, holds and transactions. Each is the API's own command, under the same scope."""

from typing import ClassVar

from holds.access.scopes import Scope
from holds.console.actions.action import Action, Done, Order, Review, succeeded
from holds.console.formats import money, url, when, words
from holds.fields import Id, record_id
from holds.node import Node
from holds.outcomes import Code, Outcome, Refusal, found
from holds.parsing import parse, parse_patch
from holds.profiles import CardProfile, Customer
from holds.queries.holds import read_holds
from holds.queries.profiles import read_profile
from holds.queries.transactions import read_transactions


class _ChangeStatus(Action):
    profile: ClassVar[type[Customer | CardProfile]]
    change: ClassVar[tuple[str, str]]

    id: Id

    async def review(self, node: Node) -> Review:
        kind = self.profile.kind
        async with node.pool.acquire() as db:
            current = found(await read_profile(db, self.profile, self.id), kind)
        assert isinstance(current, Customer | CardProfile)
        if current.status != self.change[0]:
            raise Refusal(Code.WRONG_STATUS, f"This {kind} is {current.status}.")
        return Review(url(f"{kind}s", self.id), {words(kind): self.id, "Status": words(current.status)})

    async def run(self, order: Order) -> Done:
        request = parse_patch(self.profile, self.id, {"status": self.change[1]}, order.caller.actor)
        succeeded(await order.node.engine.submit(request))
        return Done(f"The {self.profile.kind} is now {self.change[1]}.")


class FreezeAccount(_ChangeStatus):
    name, title = "freeze_account", "Freeze account"
    effect = "New payments and withdrawals will be declined. Open holds can still be captured."
    profile, change = Customer, ("active", "frozen")


class UnfreezeAccount(_ChangeStatus):
    name, title = "unfreeze_account", "Unfreeze account"
    effect = "The account will be able to spend again."
    profile, change = Customer, ("frozen", "active")


class BlockCard(_ChangeStatus):
    name, title = "block_card", "Block card"
    effect = "New payments with this card will be declined. The account's other cards go on working."
    profile, change = CardProfile, ("active", "blocked")


class UnblockCard(_ChangeStatus):
    name, title = "unblock_card", "Unblock card"
    effect = "The card will be able to spend again."
    profile, change = CardProfile, ("blocked", "active")


class ReleaseHold(Action):
    name, title = "release_hold", "Release hold"
    effect = (
        "The money goes back to the available balance, and the hold closes."
        " If the network captures it after all, that is still posted, and may overdraw the account."
    )
    needs = (Scope.AUTHORIZE,)

    id: Id

    async def review(self, node: Node) -> Review:
        async with node.pool.acquire() as db:
            hold = found((await read_holds(db, [self.id])).get(self.id), "hold").view()
        if not hold.held:
            raise Refusal(Code.HOLD_CLOSED, "This hold keeps no money.")
        facts = {
            "Hold": hold.id,
            "Account": hold.account,
            "Merchant": hold.merchant.name or hold.merchant.id if hold.merchant else None,
            "Held": money(hold.held, hold.currency),
            "Would expire": f"{when(hold.expires_at)} UTC",
        }
        return Review(url("holds", self.id), facts)

    async def run(self, order: Order) -> Done:
        await _command(order, "void", self.id)
        return Done("The hold is released.")


class ReverseTransaction(Action):
    name, title = "reverse_transaction", "Reverse transaction"
    effect = (
        "A new transaction will negate each of its entries. The original stays, and can be reversed once."
    )
    needs = (Scope.MOVE_MONEY,)

    id: Id

    async def review(self, node: Node) -> Review:
        id = record_id(self.id) or 0
        async with node.pool.acquire() as db:
            transaction = found((await read_transactions(db, [id])).get(id), "transaction")
        entries = [*transaction.entries, *(transaction.linked.entries if transaction.linked else ())]
        facts: dict[str, str | None] = {"Transaction": f"{words(transaction.type)} {transaction.id}"}
        for leg, entry in enumerate(entries, 1):
            verb = "Takes from" if entry.amount > 0 else "Gives to"
            facts[f"Leg {leg}"] = f"{verb} {entry.account}: {money(abs(entry.amount), entry.currency)}"
        return Review(url("transactions", self.id), facts)

    async def run(self, order: Order) -> Done:
        reversal = (await _command(order, "reverse", self.id)).body
        return Done("The transaction is reversed, by this one.", url("transactions", reversal.id))


async def _command(order: Order, op: str, target: str) -> Outcome:
    request = parse(op, {"metadata": {"reason": order.reason}}, target, order.key, order.caller.actor)
    return succeeded(await order.node.engine.submit(request))


ACTIONS = (FreezeAccount, UnfreezeAccount, BlockCard, UnblockCard, ReleaseHold, ReverseTransaction)
