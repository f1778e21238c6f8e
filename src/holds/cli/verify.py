"""`holds verify`, `holds verify-proof` and `holds checkpoint`."""

from pathlib import Path

import click
import msgspec

from holds.cli.common import json_option, report
from holds.cli.streaming import progress_bar, with_connection
from holds.feed.checkpoints import Checkpoint
from holds.feed.files import read_json
from holds.feed.keys import configured_key_file, read_keys
from holds.feed.proofs import Proof, latest_checkpoint
from holds.settings import Settings
from holds.verify import invariants

_FILE = click.Path(dir_okay=False, path_type=Path)

key_option = click.option(
    "--public-key",
    "key_files",
    type=_FILE,
    multiple=True,
    help="A file of public keys to trust. By default, those of HOLDS_SIGNING_KEY_FILE.",
)


@click.command()
@click.option("--checkpoint", "kept", type=_FILE, multiple=True, help="A checkpoint that was kept elsewhere.")
@key_option
@json_option
def verify(kept: tuple[Path, ...], key_files: tuple[Path, ...], as_json: bool) -> None:
    """Re-derive everything from the rows and check the seals. Exits with 1, naming the first bad row."""
    trusted, checkpoints = _trusted(key_files), [read_json(path, Checkpoint) for path in kept]
    url = Settings().database_url
    with progress_bar("Verifying") as progress:
        verdict = with_connection(
            lambda connection: invariants.verify(
                connection, trusted=trusted, kept=checkpoints, url=url, progress=progress
            )
        )
    report(verdict, _passed(verdict, bool(trusted)) if verdict.ok else f"FAILED: {verdict.fault}.", as_json)
    raise SystemExit(0 if verdict.ok else 1)


def _passed(verdict: invariants.Verdict, has_keys: bool) -> str:
    assert verdict.checkpoint
    if has_keys:
        signer = "signed by a trusted key"
    else:
        signer = (
            "but no public key was given to check the signer" if verdict.checkpoint.signature else "unsigned"
        )
    sealed = f"{verdict.checkpoint.size:,} of {verdict.records:,} records are sealed"
    return f"Verified {verdict.transactions:,} transactions. {sealed}, {signer}."


@click.command()
@click.argument("file", type=_FILE)
@key_option
@json_option
def verify_proof(file: Path, key_files: tuple[Path, ...], as_json: bool) -> None:
    """Check an inclusion proof from GET /v1/transactions/{id}/proof. It needs no database."""
    if not (trusted := _trusted(key_files)):
        raise click.UsageError("Name the ledger's public key with --public-key.")
    proof = read_json(file, Proof)
    if objection := proof.objection(trusted):
        report({"ok": False, "fault": objection}, f"FAILED. {objection}", as_json)
        raise SystemExit(1)
    checkpoint = proof.checkpoint
    report(
        {"ok": True, "record": proof.record, "checkpoint": checkpoint},
        f"Transaction {proof.transaction} is at position {proof.position:,} of the {checkpoint.size:,} "
        f"records that ledger {checkpoint.ledger} signed at {checkpoint.sealed_at:%Y-%m-%d %H:%M:%S %Z}.",
        as_json,
    )


@click.command()
@json_option
def checkpoint(as_json: bool) -> None:
    """Print the latest checkpoint, to keep where the database's administrators cannot change it."""
    latest = with_connection(lambda connection: latest_checkpoint(connection, Settings().replicated))
    report(latest, msgspec.json.format(msgspec.json.encode(latest)).decode(), as_json)


def _trusted(files: tuple[Path, ...]) -> list[bytes] | None:
    paths = files or list(filter(None, [configured_key_file(Settings())]))
    return [key for path in paths for key in read_keys(path).public] or None
