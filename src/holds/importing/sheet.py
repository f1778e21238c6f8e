"""One CSV file of an import, read by column. Every fault names its file, row and column."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from holds.ledger.money import EXPONENTS
from holds.outcomes import Refusal
from holds.reconciliation.formats import spelling, values
from holds.reconciliation.formats.errors import FileError, at, quoted
from holds.reconciliation.formats.options import ReadOptions
from holds.reconciliation.formats.read import check_size, decode_text
from holds.reconciliation.formats.table import (
    Layout,
    Row,
    from_csv,
    is_blank,
    is_total,
    simplify,
    split_heading,
)

ROWS_MAX = 2_000_000
FAULTS_SHOWN = 20

_FIELD = re.compile(r" - at `\$\.(?:controls\.|merchant\.)?(\w+)[^`]*`$")

Fields = dict[str, Any]  # A row's filled cells, by column.


class Options(Struct):
    reading: ReadOptions
    skipped_columns: Sequence[str] = ()


class Fault(ValueError):
    """Something is wrong with one cell."""

    def __init__(self, column: str, detail: str) -> None:
        self.column = column
        super().__init__(detail)


class Sheet:
    """`headings` has, for each column, the other names that it goes by. The first column is a row's id."""

    def __init__(
        self, path: Path, headings: Mapping[str, str], required: tuple[str, ...], options: Options
    ) -> None:
        self.name = path.name
        self._options = options.reading
        skipped = {simplify(heading) for heading in options.skipped_columns}
        names = {
            field: ",".join(
                name for name in (field, *others.split(",")) if name and simplify(name) not in skipped
            )
            for field, others in headings.items()
        }
        wanted = {field: known for field, known in names.items() if known}
        layout = Layout(wanted, required, rows_max=ROWS_MAX, advice="rename or add the heading")
        with at(self.name):
            check_size(path.stat().st_size)
            self._table = from_csv(decode_text(path.read_bytes(), self._options), layout, self._options)
            self._refuse_unknown_columns(skipped, list(headings))
        self.columns = {field: found[0] for field, found in self._table.columns.items()}
        key = self.columns[next(iter(headings))]
        self.left_out = [row.place for row in self._table.rows if _is_note(row, key)]
        notes = set(self.left_out)
        self.rows = [row for row in self._table.rows if row.place not in notes]
        self._amounts: dict[str, list[int | None]] = {}

    def _refuse_unknown_columns(self, skipped: set[str], known: list[str]) -> None:
        """A misspelt heading must not lose a limit or a balance."""
        used = {found[0] for found in self._table.columns.values()}
        for index, heading in enumerate(self._table.header):
            unknown = index not in used and simplify(heading) not in skipped
            if unknown and any(row.cells[index] for row in self._table.rows):
                raise FileError(
                    f"the column {quoted(heading)} repeats another, or is not one of {', '.join(known)};"
                    f" rename it, or leave it out with --skip-column {quoted(heading)}"
                )

    def texts(self, column: str) -> list[str]:
        """Each row's cell. It is empty if the row says that it has no value, or there is no such column."""
        if column not in self.columns:
            return [""] * len(self.rows)
        index = self.columns[column]
        cells = [row.cells[index] for row in self.rows]
        # NA is Namibia.
        blank = {cell for cell in set(cells) if is_blank(cell) and not (cell == "NA" and "countr" in column)}
        return ["" if cell in blank else cell for cell in cells] if blank - {""} else cells

    def read_amounts(self, columns: Sequence[str], currencies: Sequence[str | None]) -> None:
        """From now on these columns hold minor units. A row whose currency is unknown has its own fault."""
        texts = {column: self.texts(column) for column in columns if column in self.columns}
        places: dict[str, str] = {}  # Where each text is first found.
        for column, cells in texts.items():
            for row, text in zip(self.rows, cells, strict=True):
                if text and text not in places:
                    places[text] = f"{row.place}, column {column}"
        with at(self.name):
            found = ((place, text) for text, place in places.items())
            numbers = spelling.read_amounts(found, self._options.decimal_mark)
            if not self._options.units and any(EXPONENTS.get(code or "") for code in set(currencies)):
                _require_decimals(places, numbers)
            for column, cells in texts.items():
                self._amounts[column] = list(self._in_minor_units(column, cells, currencies, numbers))

    def _in_minor_units(
        self, column: str, cells: list[str], currencies: Sequence[str | None], numbers: Mapping[str, Decimal]
    ) -> Iterator[int | None]:
        in_heading = split_heading(self._table.header[self.columns[column]])[1]
        counts_minor = self._options.units == "minor"

        @cache
        def read(text: str, currency: str) -> int:
            if currency not in (spelling.currencies_named(text) or in_heading or (currency,)):
                raise ValueError(f"{quoted(text)} is marked as another currency than {currency}")
            number = numbers[text].scaleb(-EXPONENTS[currency]) if counts_minor else numbers[text]
            return values.minor_units(number, currency)

        for row, text, currency in zip(self.rows, cells, currencies, strict=True):
            try:
                yield read(text, currency) if text and currency in EXPONENTS else None
            except ValueError as error:
                raise FileError(f"{row.place}, column {column}: {error}") from None

    def each(self, take: Callable[[Fields], None]) -> None:
        """Gives `take` every row, and then raises if any of them had a fault."""
        names = list(self.columns)
        columns: list[Sequence[Any]] = [self._amounts.get(name) or self.texts(name) for name in names]
        faults = []
        for row, *cells in zip(self.rows, *columns, strict=True):
            try:
                take({name: cell for name, cell in zip(names, cells, strict=True) if cell or cell == 0})
            except (ValueError, Refusal) as error:
                faults.append(f"{self.name}: {row.place}{_explain(error, names)}")
                if len(faults) == FAULTS_SHOWN:
                    break
        if faults:
            raise FileError("\n".join(faults))


def _is_note(row: Row, key: int) -> bool:
    """A total, or a remark under the table. No id has a space in it."""
    id = row.cells[key]
    if id and " " not in id:
        return len(id) < 12 and is_total(id)
    filled = [cell for cell in row.cells if cell]
    return is_total(filled[0]) or (len(filled) == 1 and " " in filled[0] and not re.search("[,;|]", id))


def _require_decimals(places: Mapping[str, str], numbers: Mapping[str, Decimal]) -> None:
    """1250 could be 1,250.00 or 12.50, and a wrong guess is a hundredfold error."""
    if any(numbers.values()) and not any(number.as_tuple().exponent for number in numbers.values()):
        text = next(text for text, number in numbers.items() if number)
        raise FileError(
            f"{places[text]}: every amount is a whole number, like {quoted(text)};"
            " pass --units minor if they count cents, or --units major"
        )


def _explain(error: Exception, columns: list[str]) -> str:
    detail = str(error)
    column = error.column if isinstance(error, Fault) else None
    if field := _FIELD.search(detail):
        column, detail = column or field[1], detail[: field.start()]
    named = re.search(r"`(\w+)`", detail)
    if named and (named[1] in columns or not column) and (not column or column == "controls"):
        column = named[1]
    if "missing required field" in detail:
        detail = "it is empty"
    elif column == "currency" and "of length" in detail:
        detail = "it is not an ISO 4217 code, such as USD"
    elif "{1,128}" in detail:
        detail = "an id is 1 to 128 of A-Z a-z 0-9 _ . : -"
    return f", column {column}: {detail}" if column else f": {detail}"
