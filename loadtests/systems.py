"""The two systems under test: how each is set up, served and given cards."""

import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import httpx
import msgspec
from holds.db.private import free_port
from holds.db.private.process import supervised, wait_until_ready
from holds.settings import Settings

from loadtests import database
from loadtests.wrk import BenchmarkError

API_KEY = secrets.token_urlsafe(32)
FUNDS = 10**13  # More than any run can spend, so a decline is always a fault.
SEED_GROUPS = 1_000
SEED_THREADS = 3
HOLDS = Path(sys.executable).with_name("holds")

Command = dict[str, object]


class Holds:
    def __init__(self, database_url: str, folder: Path, **settings: str) -> None:
        self.database_url, self.folder = database_url, folder
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        # The caller's own settings belong to some other ledger.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HOLDS_")}
        own = {"HOLDS_DATABASE_URL": database_url, "HOLDS_DURABILITY": "single-node"}
        self._environment = inherited | own | settings | {"HOLDS_API_KEY": API_KEY}
        self.settings = Settings(self._environment)

    def run(self, command: str, *options: str) -> None:
        done = subprocess.run(
            [HOLDS, command, *options], env=self._environment, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise BenchmarkError(f"holds {command} failed:\n{done.stdout}{done.stderr}")

    @contextmanager
    def serving(self) -> Iterator[None]:
        command = [str(HOLDS), "serve", "--port", str(self._port)]
        with _serving("holds", command, self._environment, self.url, self.folder):
            yield

    def client(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {API_KEY}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=600, trust_env=False)

    def add_cards(self, prefix: str, count: int, controls: Mapping[str, object] | None = None) -> None:
        def commands(token: str) -> list[Command]:
            account = f"account_{token}"
            # Split between the cards, to keep the funding account below the largest balance.
            funds = {"amount": FUNDS // count, "currency": "USD"}
            return [
                {"op": "create_account", "id": account, "currency": "USD"},
                {"op": "create_card", "token": token, "account": account, "controls": controls},
                {"op": "deposit", "key": account, "account": account, **funds},
            ]

        self.submit(commands(f"{prefix}{number}") for number in range(count))

    def submit(self, groups: Iterable[list[Command]]) -> None:
        """Sends groups of commands through /v1/batch. Only the order within a group is kept."""
        batches, lock = batched(groups, SEED_GROUPS), threading.Lock()

        def send(client: httpx.Client) -> None:
            while True:
                with lock:
                    commands = [command for group in next(batches, ()) for command in group]
                if not commands:
                    return
                answer = client.post("/v1/batch", content=msgspec.json.encode({"commands": commands}))
                if answer.content.count(b'"status":201') != len(commands):
                    failed = answer.text[max(answer.text.find('"type":"about:blank"'), 0) :]
                    raise BenchmarkError(f"Seeding failed: {failed[:400]}")

        with self.client() as client, ThreadPoolExecutor(SEED_THREADS) as threads:
            list(threads.map(send, [client] * SEED_THREADS))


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
