"""Clients that run whole card lifecycles, retry as callers should, and record every answer."""

import asyncio
from collections import Counter
from itertools import count
from random import Random
from time import monotonic
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from loadtests.faults.processes import PATIENCE_S, HarnessError

ACCOUNTS = [f"account-{n}" for n in range(10)]  # Few and poor, so that clients compete and are declined.
ANSWER_TIMEOUT_S = 10.0
RETRY_PAUSE_S = 0.05


class Answer(NamedTuple):
    status: int
    body: bytes
    replayed: bool


class Command(Struct):
    path: str
    key: str
    fields: dict[str, Any]
    answers: list[Answer] = []  # Every one but "retry".


class History(Struct):
    commands: list[Command] = []
    # For each decision that was heard: when its request was sent, when it was answered, and its account.
    decisions: list[tuple[float, float, str]] = []
    retries: Counter[str] = msgspec.field(default_factory=Counter)  # By cause.
    errors: list[str] = []
    replies_to_drop: int = 0


class Client:
    def __init__(self, name: str, seed: int, ports: list[int], api_key: str, history: History) -> None:
        self._name, self._ports, self._api_key, self._history = name, ports, api_key, history
        # Apart, so that how often a command is retried does not change the commands that follow.
        self._chance, self._routing = Random(f"{seed} {name}"), Random(f"{seed} {name} routing")
        self._numbers, self._account = count(), ""
        self._lines: dict[int, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}

    async def open_accounts(self) -> None:
        for account in ACCOUNTS:
            await self.decide(Command("/v1/accounts", account, {"id": account, "currency": "USD"}))
            await self.decide(Command("/v1/cards", account, {"token": f"card-{account}", "account": account}))
            await self._do("/v1/deposits", account=account, amount=20_000, currency="USD")

    async def run(self, stop: asyncio.Event, pause_s: float) -> None:
        while not stop.is_set():
            await self._lifecycle()
            await asyncio.sleep(pause_s)

    async def _lifecycle(self) -> None:
        chance = self._chance
        account, other = chance.sample(ACCOUNTS, 2)
        self._account = account
        amount, id = chance.randint(100, 5_000), f"hold-{self._name}-{next(self._numbers)}"
        hold, usd = f"/v1/holds/{id}", {"currency": "USD"}
        if chance.random() < 0.4:
            await self._do("/v1/deposits", account=account, amount=chance.randint(100, 5_000), **usd)
        if chance.random() < 0.2:
            await self._do("/v1/transfers", source=account, destination=other, amount=amount // 2, **usd)
        if chance.random() < 0.2:
            await self._read(f"/v1/accounts/{account}/summary")
        if not await self._do("/v1/holds", id=id, card=f"card-{account}", amount=amount, **usd):
            return
        if chance.random() < 0.3:
            await self._do(f"{hold}/increment", amount=chance.randint(1, 1_000))
        if chance.random() < 0.3:
            await self._do(f"{hold}/capture", amount=amount // 4, final=False)
        ending = chance.choices(("capture", "void", "late capture", "left open"), (60, 25, 10, 5))[0]
        if ending in ("void", "late capture"):
            await self._do(f"{hold}/void")
        if ending in ("capture", "late capture"):
            await self._do(f"{hold}/capture", amount=amount // 2, force=ending == "late capture")
            if chance.random() < 0.2:
                await self._do(f"{hold}/refund", amount=amount // 5)

    async def _do(self, path: str, **fields: Any) -> bool:
        key = f"{self._name}-{next(self._numbers)}"
        command = Command(path, key, fields | {"external_ref": key})
        self._history.commands.append(command)
        command.answers.append(await self.decide(command))
        if self._chance.random() < 0.1:
            command.answers.append(await self.decide(command))
        return command.answers[0].status == 201

    async def _read(self, path: str) -> None:
        answer = await self._ask(self._routing.choice(self._ports), f"GET {path}", "", b"")
        if answer and answer.status != 200:
            self._history.errors.append(f"GET {path} was answered with {answer.status}.")

    async def decide(self, command: Command) -> Answer:
        """Sends a command to one node or another, with the same key, until one of them decides."""
        body, deadline = msgspec.json.encode(command.fields), monotonic() + PATIENCE_S
        while (sent_at := monotonic()) < deadline:
            port = self._routing.choice(self._ports)
            if answer := await self._ask(port, f"POST {command.path}", command.key, body):
                self._history.decisions.append((sent_at, monotonic(), self._account))
                return answer
            await asyncio.sleep(RETRY_PAUSE_S)
        raise HarnessError(f"No node decided a command in {PATIENCE_S:.0f} seconds.")

    async def _ask(self, port: int, request: str, key: str, body: bytes) -> Answer | None:
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                answer = await self._exchange(port, request, key, body)
        except (OSError, EOFError) as error:
            self._history.retries["no answer" if isinstance(error, TimeoutError) else "connection lost"] += 1
            if port in self._lines:
                self._lines.pop(port)[1].close()
            return None
        if answer.status == 503:
            self._history.retries["503"] += 1
            return None
        return answer

    async def _exchange(self, port: int, request: str, key: str, body: bytes) -> Answer:
        """HTTP by hand costs a tenth of what a library does, and the cores are shared with the system."""
        if port not in self._lines:
            self._lines[port] = await asyncio.open_connection("127.0.0.1", port)
        reader, writer = self._lines[port]
        headers = (
            f"authorization: Bearer {self._api_key}\r\nidempotency-key: {key}\r\ncontent-length: {len(body)}"
        )
        writer.write(f"{request} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)
        head = await reader.readuntil(b"\r\n\r\n")
        if key and self._history.replies_to_drop:
            self._history.replies_to_drop -= 1
            raise ConnectionAbortedError
        content = await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
        return Answer(int(head.split()[1]), content, b"idempotent-replayed" in head)

    def close(self) -> None:
        for _, writer in self._lines.values():
            writer.close()
