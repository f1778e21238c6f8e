"""What the demo's acts share: a running service, and a way to tell the story."""

import secrets
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from holds.ledger.money import to_major
from holds.settings import Settings

WIDTH_MAX = 100


class DemoError(Exception):
    """The service did not do what the story says."""


def money(amount: int, currency: str = "USD") -> str:
    return f"{to_major(amount, currency):,}"


@dataclass
class Stage:
    client: httpx.Client  # It has the service's URL and API key.
    settings: Settings
    folder: Path  # For files. It is removed when the demo ends.
    console: Console
    pause_s: float  # After each line, so that it can be read.
    acts: int = 0

    def act(self, title: str) -> None:
        self.acts += 1
        self.console.print()
        self.console.rule(Text(f"{self.acts}. {title}", "bold"), align="left", style="cyan")

    def say(self, text: str, style: str = "") -> None:
        self.console.print(Text(f"\n{text}", style))
        time.sleep(self.pause_s * 2)

    def table(self, headings: list[str], rows: list[list[str]], *, figures: int = 0) -> None:
        """The last `figures` columns are aligned on the right."""
        table = Table(box=None, header_style="dim", pad_edge=False)
        for place, heading in enumerate(headings):
            table.add_column(heading, justify="right" if place >= len(headings) - figures else "left")
        for row in rows:
            table.add_row(*map(Text, row))
        self.console.print(Padding(table, (0, 0, 0, 2), expand=False))
        time.sleep(self.pause_s * 3)

    def ledger_line(self, what: str, result: str, style: str, account: str) -> None:
        """One thing that happened, and the account's balances after it."""
        balance = self.get(f"/v1/accounts/{account}/balance")
        held, available = (money(balance[name], balance["currency"]) for name in ("held", "available"))
        line = Text.assemble(
            (f"  {what:<31}", "dim"), (f"{result:<16}", style),
            (" held", "dim"), (f"{held:>7}", "yellow" if balance["held"] else ""),
            ("  available", "dim"), f"{available:>8}",
        )  # fmt: skip
        self.console.print(line)
        time.sleep(self.pause_s)

    def get(self, path: str, **query: Any) -> Any:
        return self._body(self.client.get(path, params=query))

    def post(self, path: str, **body: Any) -> Any:
        return self._body(self.client.post(path, json=body, headers={"Idempotency-Key": secrets.token_hex()}))

    def run(self, *arguments: str) -> str:
        """The output of a `holds` command."""
        command = [sys.executable, "-m", "holds", *arguments]
        done = subprocess.run(command, env=self.settings.variables, capture_output=True, text=True)
        if done.returncode:
            raise DemoError(f"`holds {' '.join(arguments)}` failed: {done.stdout}{done.stderr}")
        return done.stdout.strip()

    def _body(self, response: httpx.Response) -> Any:
        if not response.is_success:
            raise DemoError(f"{response.url.path} answered {response.status_code}: {response.text}")
        return response.json()
