"""`holds signing-key`."""

from pathlib import Path

import click

from holds.cli.common import json_option, report
from holds.feed import keys

file_argument = click.argument(
    "file", type=click.Path(dir_okay=False, path_type=Path), envvar="HOLDS_SIGNING_KEY_FILE"
)


@click.group()
def signing_key() -> None:
    """Manage the key that signs checkpoints. FILE defaults to HOLDS_SIGNING_KEY_FILE."""


@signing_key.command()
@file_argument
@json_option
def create(file: Path, as_json: bool) -> None:
    """Make a key, and print its public key."""
    keys.create_key(file)
    _print_public(file, as_json)


@signing_key.command()
@file_argument
@json_option
def rotate(file: Path, as_json: bool) -> None:
    """Replace the key, and print the public keys, new and old. A running service notices by itself."""
    keys.rotate_key(file)
    _print_public(file, as_json)


@signing_key.command()
@file_argument
@json_option
def public(file: Path, as_json: bool) -> None:
    """Print the public keys, to give to whoever checks the ledger."""
    _print_public(file, as_json)


def _print_public(file: Path, as_json: bool) -> None:
    found = keys.read_keys(file)
    report({"public_keys": found.public}, found.public_pem().decode().strip(), as_json)
