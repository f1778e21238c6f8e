"""What `holds settle` and `holds reconcile` share."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress, TaskID

from holds.cli.common import cli_actor, with_node
from holds.ledger.money import to_major
from holds.node import Node
from holds.settlement.desk import Desk, open_desk

_T = TypeVar("_T")


def with_desk(work: Callable[[Desk], Awaitable[_T]]) -> _T:
    """Runs `work` with a progress bar for each of its steps, if there is a terminal to show them on."""
    console, steps = Console(stderr=True), dict[str, TaskID]()
    bars = Progress(console=console, transient=True)

    def show(step: str, done: int, total: int) -> None:
        if step not in steps:
            steps[step] = bars.add_task(step)
        bars.update(steps[step], completed=done, total=total)

    async def run(node: Node) -> _T:
        waiting = bars.add_task("Waiting for another run", total=None)
        async with open_desk(node, cli_actor(), show) as desk:
            bars.remove_task(waiting)
            return await work(desk)

    if not console.is_terminal:
        return with_node(run)
    with bars:
        return with_node(run)


def money(amount: int, currency: str) -> str:
    return f"{to_major(amount, currency):,} {currency}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
