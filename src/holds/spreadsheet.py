"""Writes CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal

Cell = str | int | Decimal | date | None

# A spreadsheet that is set to split on semicolons or tabs starts a new cell in the middle of our text.
_FORMULA_START = re.compile(
    r"^(?=[\t\r\n])|"
    r'(^|[;\t\r\n])(?=[^\S\t\r\n]*"*[-+=@'
    "\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH PLUS SIGN}\N{FULLWIDTH EQUALS SIGN}\N{FULLWIDTH COMMERCIAL AT}])"
)


def csv_lines(rows: Iterable[Iterable[Cell]]) -> Iterator[str]:
    """One line of CSV for each row. Pass amounts as int or Decimal: the string "-5" counts as text."""
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(_written, row))
        yield line.getvalue()


def _written(cell: Cell) -> str | int | None:
    match cell:
        case str():
            return _FORMULA_START.sub(r"\1'", cell)
        case Decimal():
            return f"{cell:f}"
        case date():
            return cell.isoformat()
    return cell
