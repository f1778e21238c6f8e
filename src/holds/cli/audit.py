"""`holds audit`."""

from pathlib import Path

import click

from holds.access.archive import archive
from holds.cli.common import cli_actor, json_option, report, with_node


@click.group()
def audit() -> None:
    """Look after the audit log."""


@audit.command("archive")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), envvar="HOLDS_AUDIT_ARCHIVE")
@json_option
def archive_now(folder: Path, as_json: bool) -> None:
    """Copy months older than three to FOLDER, and drop those older than twelve from the database."""
    done = with_node(lambda node: archive(node.pool, folder, cli_actor()))
    lines = [
        *(f"Wrote {name}." for name in done.archived),
        *(f"Removed the month of {name} from the database." for name in done.removed),
        *(f"FAILED: {name} is missing or has changed, so its month stays." for name in done.kept),
    ]
    report(done, "\n".join(lines) or "No month is due.", as_json)
    raise SystemExit(1 if done.kept else 0)
