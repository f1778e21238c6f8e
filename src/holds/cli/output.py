"""Output for people: tables, amounts and progress bars."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from holds.ledger.money import to_major

if TYPE_CHECKING:
    from rich.progress import Progress

_NUMBER = re.compile(r"-?[\d,]+(\.\d+)?|")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # A merchant's name must not steer the terminal.


def money(amount: int, currency: str) -> str:
    return f"{to_major(amount, currency):,}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns of numbers are set to the right. Nothing is cut short, so an id can be copied whole."""
    lines = [list(headings), *([_cell(value) for value in row] for row in rows)]
    columns = []
    for heading, *cells in zip(*lines, strict=True):
        align = str.rjust if any(cells) and all(map(_NUMBER.fullmatch, cells)) else str.ljust
        width = max(map(len, (heading, *cells)))
        columns.append([align(cell, width) for cell in (heading, *cells)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if type(value) is int:
        return f"{value:,}"
    return "" if value is None else _CONTROL.sub(" ", str(value))


def progress() -> "Progress":
    """Shown on standard error, only if that is a terminal, and gone when the work is done."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    console.quiet = not console.is_terminal  # Even a disabled bar ends by printing an empty line.
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    return Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=console.quiet)
