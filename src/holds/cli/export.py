"""`holds export`."""

from pathlib import Path
from typing import BinaryIO

import click

from holds.cli.common import record_command
from holds.cli.streaming import progress_bar, with_connection
from holds.db.connections import Connection
from holds.feed.export import export as journal
from holds.settings import Settings


@click.command()
@click.option(
    "--format",
    type=click.Choice(["csv", "jsonl"]),
    help="By default jsonl if FILE ends with it, or else csv.",
)
@click.option("--json", "format", flag_value="jsonl", help="The same as --format jsonl.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A new file to write. By default, standard output.",
)
@click.option("--from", "start", type=click.IntRange(0, 2**62), default=0, help="The position to start from.")
def export(format: str | None, out: Path | None, start: int) -> None:
    """Write the journal: as CSV, a row for each entry; as JSON Lines, a line for each record."""
    chosen = format or ("jsonl" if out and out.suffix.lower() in (".jsonl", ".ndjson") else "csv")
    record_command(start=start, out=out and click.format_filename(out))
    if not out:
        return _write(click.get_binary_stream("stdout"), chosen, start)
    try:
        file = out.open("xb")
    except OSError as error:
        raise click.ClickException(f"Cannot write {out}: {error.strerror}.") from None
    try:
        with file:
            _write(file, chosen, start)
    except BaseException:
        out.unlink()  # Part of a journal must not pass for all of it.
        raise


def _write(file: BinaryIO, format: str, start: int) -> None:
    async def write(connection: Connection) -> None:
        async for chunk in journal(connection, format, Settings().replicated, start=start, progress=progress):
            file.write(chunk)

    with progress_bar("Exporting") as progress:
        with_connection(write)
