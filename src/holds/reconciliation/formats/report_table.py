"""What reports that come as a table have in common."""

from datetime import date

from .errors import FileError
from .options import ReadOptions
from .table import Table


def drop_notes(table: Table) -> tuple[str, ...]:
    """Removes totals and remarks, and returns a warning for each."""
    notes = {row.place: None for row in table.rows if table.is_note(row)}
    table.rows = [row for row in table.rows if row.place not in notes]
    return tuple(f"{place} is a note or a total and was left out" for place in notes)


def report_dates(table: Table) -> list[date]:
    days = []
    for row, (day,) in zip(table.rows, table.dates("date"), strict=True):
        if not (day := day or table.options.report_date):
            raise FileError(f"{row.place}: there is no date; set the option report_date")
        days.append(day)
    return days


def purchase_sign(options: ReadOptions) -> int:
    """The factor that makes what the programme owes positive."""
    if not options.debit_sign:
        raise FileError(
            "processors differ on the sign of a purchase; look at one in the file, and set the option "
            "debit_sign=positive or debit_sign=negative"
        )
    return 1 if options.debit_sign == "positive" else -1
