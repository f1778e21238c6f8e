"""Actions on what merchants are owed and paid."""

from collections.abc import Mapping

from holds.console.actions.action import Action, Done, Input, Order, Review, succeeded
from holds.console.formats import money, plural, url, words
from holds.fields import Id, Reference, record_id
from holds.node import Node
from holds.outcomes import Code, Refusal, found
from holds.parsing import parse
from holds.queries.holds import read_holds
from holds.settlement import files, payouts, run
from holds.settlement.desk import open_desk
from holds.settlement.unassigned import UnassignedHold, whole_stretch


def _sums(totals: Mapping[str, int]) -> str:
    return ", ".join(money(amount, currency) for currency, amount in sorted(totals.items()))


class Settle(Action):
    name, title = "settle", "Run settlement"
    effect = (
        "Fees and reserves will be posted, and each merchant given a payout of what is due now."
        " No money leaves the bank until you send it the payment files."
    )

    async def review(self, node: Node) -> Review:
        return Review(url("settlements"))

    async def foresee(self, node: Node, actor: str) -> dict[str, str | None]:
        async with open_desk(node, actor) as desk:
            trial = await run.settle(desk, dry_run=True)
        return {
            "As things stand": plural(len(trial.payouts), "payout"),
            "In all": _sums(trial.totals),
            "Carried forward": plural(len(trial.carried_forward), "merchant")
            if trial.carried_forward
            else None,
        }

    async def run(self, order: Order) -> Done:
        async with open_desk(order.node, order.caller.actor) as desk:
            done = await run.settle(desk)
            await files.prepare_files(desk, int(done.id or 0))
        return Done(f"The run made {plural(len(done.payouts), 'payout')}.", url("settlements", done.id))


class MakeFiles(Action):
    name, title = "make_files", "Make payment files"
    effect = "The run's payouts that are in no file yet will be put into pain.001 files, for you to download."

    id: Id

    async def review(self, node: Node) -> Review:
        return Review(url("settlements", self.id), {"Run": self.id})

    async def run(self, order: Order) -> Done:
        async with open_desk(order.node, order.caller.actor) as desk:
            made = await files.prepare_files(desk, record_id(self.id) or 0)
        return Done(f"The run has {plural(len(made), 'file')}.")


class _OnPayout(Action):
    id: Id

    async def review(self, node: Node) -> Review:
        async with node.pool.acquire() as db:
            payout = (await payouts.get_payout(db, record_id(self.id))).view()
        facts: dict[str, str | None] = {
            "Merchant": payout.merchant,
            "Amount": money(payout.amount, payout.currency),
            "Status": words(payout.status),
            "End-to-end id": payout.end_to_end_id,
        }
        return Review(url("payouts", self.id), facts)


class RejectPayout(_OnPayout):
    name, title = "reject_payout", "Mark as rejected"
    effect = (
        "Only if the bank has refused this payout and debited nothing: the next run pays the merchant again."
    )

    async def run(self, order: Order) -> Done:
        async with open_desk(order.node, order.caller.actor) as desk:
            await payouts.reject(desk, record_id(self.id), order.reason)
        return Done("The payout is rejected, and its money is owed to the merchant again.")


class ResumePayouts(_OnPayout):
    name, title = "resume_payouts", "Resume payouts"
    effect = "The next run will pay again into the account that sent this payout back."

    async def run(self, order: Order) -> Done:
        async with open_desk(order.node, order.caller.actor) as desk:
            await payouts.resume(desk, record_id(self.id), order.reason)
        return Done("The merchant's payouts are resumed.")


class _Reassign(Action):
    inputs = (Input("to", "Merchant", "The id of the registered merchant that is to be paid."),)

    to: str = ""

    async def _move(self, order: Order, holds: list[str]) -> None:
        fields = {"merchant": {"id": self.to}, "metadata": {"reason": order.reason}}
        requests = [parse("reassign", fields, id, f"{order.key} {id}", order.caller.actor) for id in holds]
        outcomes = await order.node.engine.submit_in_order(requests)
        if refused := [outcome for outcome in outcomes if outcome.code]:
            if done := len(outcomes) - len(refused):
                refused[0].body.detail = f"{done} of {len(holds)} were reassigned. {refused[0].body.detail}"
            succeeded(refused[0])


class ReassignPayment(_Reassign, kw_only=True):
    name, title = "reassign_payment", "Reassign payment"
    effect = "What this payment owes to the network will be owed to the merchant, and paid by the next run."

    id: Id

    async def review(self, node: Node) -> Review:
        async with node.pool.acquire() as db:
            hold = found((await read_holds(db, [self.id])).get(self.id), "payment").view()
        facts = {
            "Payment": self.id,
            "Made to": (hold.merchant.name or hold.merchant.id) if hold.merchant else None,
            "Captured": money(hold.captured, hold.currency),
        }
        return Review(url("holds", self.id), facts)

    async def run(self, order: Order) -> Done:
        await self._move(order, [self.id])
        return Done(f"The payment is now owed to {self.to}.")


class ReassignMerchant(_Reassign, kw_only=True):
    name, title = "reassign_merchant", "Reassign payments"
    effect = (
        "What these payments owe to the network will be owed to the merchant, and paid by the next run."
        " Later payments with this merchant id still go to the network."
    )

    id: Reference
    currency: Id
    after: str = ""  # The page of the list that offered it.

    async def _owing(self, node: Node) -> list[UnassignedHold]:
        async with node.pool.acquire() as db:
            page = await whole_stretch(db, record_id(self.after) or 0, self.id)
        holds = [hold for hold in page.data if (hold.merchant, hold.currency) == (self.id, self.currency)]
        if not holds:
            raise Refusal(Code.WRONG_STATUS, "None of these payments is still owed to the network.")
        return holds

    async def review(self, node: Node) -> Review:
        return Review(url("network", after=self.after), {"Merchant id": self.id})

    async def foresee(self, node: Node, actor: str) -> dict[str, str | None]:
        holds = await self._owing(node)
        total = money(sum(hold.amount for hold in holds), self.currency)
        return {"Payments": f"{len(holds):,}", "In all": total}

    async def run(self, order: Order) -> Done:
        holds = await self._owing(order.node)
        await self._move(order, [hold.hold for hold in holds])
        return Done(f"Reassigned {plural(len(holds), 'payment')} to {self.to}.")


ACTIONS = (Settle, MakeFiles, RejectPayout, ResumePayouts, ReassignPayment, ReassignMerchant)
