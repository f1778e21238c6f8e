"""The `holds` command. A command's module is imported only when it is used."""

import click

from holds.cli.group import Commands, Entry

# By heading and name: where the command is, a line for the list, and examples for its help.
COMMANDS = {
    "Try it": {
        "demo": Entry("demo:demo", "Watch a day of card traffic go through a temporary ledger.", "--exit"),
        "dev": Entry("dev:dev", "Serve a private ledger on loopback.", "--data ~/ledger --port 8080"),
        "simulate": Entry(
            "simulate:simulate",
            "Send a processor's signed webhooks to a running service.",
            "lithic multi-capture",
            "marqeta 'ask 5000, confirm, capture 4200 final' --card card_1",
            "--list",
        ),
    },
    "Run it": {
        "migrate": Entry("database:migrate", "Create the schema, or bring it up to date.", "", "--json"),
        "serve": Entry(
            "serve:serve", "Serve the API, the webhooks and the console.", "--host 0.0.0.0 --workers 2"
        ),
        "doctor": Entry("doctor:doctor", "Check a deployment, and say what to do.", "", "--strict --json"),
        "keys": Entry(
            "keys:keys",
            "Make, list and revoke API keys.",
            "create checkout --scope authorize --scope read",
            "list",
            "revoke checkout",
        ),
        "audit": Entry("audit:audit", "Archive the audit log's old months.", "archive /var/lib/holds/audit"),
    },
    "Keep the books": {
        "settle": Entry(
            "settle:settle",
            "Pay merchants, and write pain.001 files.",
            "--dry-run",
            "--out payments",
            "--until 2024-07-01T17:00:00+02:00 --out payments",
        ),
        "reconcile": Entry(
            "reconcile:reconcile",
            "Match bank statements and processor reports.",
            "statement.xml",
            "--dry-run --date-order dmy export.csv",
        ),
        "import": Entry(
            "importing:import_",
            "Move an existing programme in, from CSV files.",
            "--as-of 2024-07-01T00:00:00Z --accounts accounts.csv --cards cards.csv --holds holds.csv",
            "--as-of 2024-07-01T00:00:00Z --balances balances.csv --units minor --dry-run",
        ),
        "export": Entry(
            "export:export",
            "Write the journal as CSV or JSON Lines.",
            "--out journal.csv",
            "--format jsonl --from 1000000",
        ),
        "rebuild": Entry(
            "rebuild:rebuild", "Make snapshots, indexes and read models again from the rows.", ""
        ),
    },
    "Prove it": {
        "verify": Entry(
            "verify:verify",
            "Re-derive everything from the ledger's rows, and check the seals.",
            "--json",
            "--checkpoint monday.json --public-key public.pem",
        ),
        "checkpoint": Entry(
            "verify:checkpoint", "Print the latest checkpoint, to keep elsewhere.", "> monday.json"
        ),
        "verify-proof": Entry(
            "verify:verify_proof",
            "Check a transaction's proof, offline.",
            "proof.json --public-key public.pem",
        ),
        "signing-key": Entry(
            "signing_key:signing_key",
            "Make and rotate the key that signs checkpoints.",
            "create signing-key.pem",
            "rotate signing-key.pem",
            "public signing-key.pem > public.pem",
        ),
    },
}


@click.group(
    cls=Commands,
    sections=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`holds COMMAND --help` shows examples. Settings are HOLDS_* environment variables.",
)
@click.version_option(package_name="holds")
def main() -> None:
    """A card authorisation hold engine on an append-only, double-entry PostgreSQL ledger."""
