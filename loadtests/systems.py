"""The two systems under test: how each is set up, served and given cards."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import httpx
from holds.db.private import free_port
from holds.db.private.process import supervised, wait_until_ready

from loadtests import database
from loadtests.wrk import BenchmarkError

API_KEY = secrets.token_urlsafe(32)
FUNDS = 10**13  # More than any run can spend, so a decline is always a fault.
SEED_BATCH = 3_000
HOLDS = Path(sys.executable).with_name("holds")


class Holds:
    def __init__(self, database_url: str, folder: Path, **settings: str) -> None:
        self.database_url = database_url
        self._folder = folder
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._environment = os.environ | {
            "HOLDS_DATABASE_URL": database_url,
            "HOLDS_API_KEY": API_KEY,
            "HOLDS_DURABILITY": "single-node",
        }
        # The caller's Redis belongs to some other ledger.
        self._environment.pop("HOLDS_REDIS_URL", None)
        self._environment |= settings

    def run(self, command: str, *options: str) -> None:
        done = subprocess.run(
            [HOLDS, command, *options], env=self._environment, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise BenchmarkError(f"holds {command} failed:\n{done.stdout}{done.stderr}")

    @contextmanager
    def serving(self) -> Iterator[None]:
        command = [str(HOLDS), "serve", "--port", str(self._port)]
        with _serving("holds", command, self._environment, self.url, self._folder):
            yield

    def add_cards(self, prefix: str, count: int) -> None:
        commands: list[dict[str, object]] = []
        for number in range(count):
            token, account = f"{prefix}{number}", f"account_{prefix}{number}"
            commands += [
                {"op": "create_account", "id": account, "currency": "USD"},
                {"op": "create_card", "token": token, "account": account},
                # Split between the cards, to keep the funding account below the largest balance.
                {
                    "op": "deposit",
                    "key": account,
                    "account": account,
                    "amount": FUNDS // count,
                    "currency": "USD",
                },
            ]
        headers = {"Authorization": f"Bearer {API_KEY}"}
        with httpx.Client(headers=headers, timeout=120, trust_env=False) as client:
            for part in batched(commands, SEED_BATCH):
                answer = client.post(f"{self.url}/v1/batch", json={"commands": part})
                if answer.status_code != 200:
                    raise BenchmarkError(f"Seeding failed: {answer.status_code} {answer.text[:400]}")
                for result in answer.json()["results"]:
                    if result["status"] != 201:
                        raise BenchmarkError(f"Seeding failed: {result}")


class Textbook:
    """Lives in a database of its own, on the same server."""

    def __init__(self, owner_url: str, folder: Path) -> None:
        self.database_url = owner_url.rsplit("/", 1)[0] + "/textbook"
        self._folder = folder
        database.execute(owner_url, "CREATE DATABASE textbook")
        database.execute(self.database_url, Path(__file__).with_name("textbook.sql").read_text())

    @contextmanager
    def serving(self, pool_size: int) -> Iterator[str]:
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        environment = os.environ | {
            "TEXTBOOK_DATABASE_URL": self.database_url,
            "TEXTBOOK_API_KEY": API_KEY,
            "TEXTBOOK_POOL_SIZE": str(pool_size),
            "TEXTBOOK_PORT": str(port),
        }
        command = [sys.executable, str(Path(__file__).with_name("textbook.py"))]
        with _serving(f"textbook-{pool_size}", command, environment, url, self._folder):
            yield url

    def add_cards(self, prefix: str, count: int) -> None:
        database.execute(self.database_url, f"CALL add_cards('{prefix}', {count}, {FUNDS // count})")


@contextmanager
def _serving(
    name: str, command: Sequence[str], environment: Mapping[str, str], url: str, folder: Path
) -> Iterator[None]:
    log = folder / f"{name}.log"
    with (
        log.open("wb") as output,
        supervised(command, env=environment, stdout=output, stderr=output) as server,
        httpx.Client(trust_env=False) as client,
    ):
        try:
            wait_until_ready(name, server, lambda: _healthy(client, url), log)
            yield
        except Exception:
            # The folder is about to be deleted.
            if tail := log.read_text(errors="replace")[-3_000:]:
                print(f"The end of {log.name}:\n{tail}", file=sys.stderr)
            raise


def _healthy(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(f"{url}/health").status_code == 200
    except httpx.TransportError:
        return False
