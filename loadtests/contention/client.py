"""A Locust user that asks until it has an answer, and writes the answer in the books."""

import random
import secrets
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import gevent
import msgspec
from holds.settings import Settings
from locust import FastHttpUser

from loadtests.contention.books import Books
from loadtests.contention.scenarios import CURRENCY, Cast

ANSWER_WITHIN_S = 30

books = Books()  # This process's.
settings = Settings()


class Answer(NamedTuple):
    status: int
    content: bytes
    replayed: bool

    @property
    def body(self) -> Any:
        return msgspec.json.decode(self.content)

    @property
    def done(self) -> bool:
        return self.status == 201


class WrongAnswer(Exception):
    """It fails the run."""


class Hold(NamedTuple):
    path: str
    account: str
    merchant: str
    amount: int


class Client(FastHttpUser):
    abstract = True

    def on_start(self) -> None:
        self.cast = msgspec.json.decode(self.environment.parsed_options.cast, type=Cast)
        self._authorization = {"Authorization": f"Bearer {settings.text('API_KEY')}"}

    def send(
        self, name: str, path: str, body: bytes | None, headers: dict[str, str], allowed: Collection[int]
    ) -> Answer:
        """No answer and a 503 both mean "not known", so it is sent again, as a real client would."""
        deadline = time.monotonic() + ANSWER_WITHIN_S
        session: Any = self.client  # Its annotations leave bytes out.
        method = "GET" if body is None else "POST"
        while time.monotonic() < deadline:
            with session.request(
                method, path, name=name, data=body, headers=dict(headers), catch_response=True
            ) as response:
                if response.status_code in allowed:
                    response.success()
                    books.answers += 1
                    replayed = "idempotent-replayed" in response.headers
                    return Answer(response.status_code, bytes(response.content), replayed)
                response.failure(f"Status {response.status_code}")
            if response.status_code not in (0, 502, 503, 504):
                raise WrongAnswer(f"{name} answered {response.status_code}: {(response.text or '')[:300]}")
            gevent.sleep(0.1)
        raise WrongAnswer(f"{name} had no answer in {ANSWER_WITHIN_S} seconds, so its outcome is not known.")

    def get(self, name: str, path: str) -> Answer:
        return self.send(name, path, None, self._authorization, [200])

    def post(self, name: str, path: str, *refusals: int, key: str = "", **fields: Any) -> Answer:
        headers = self._authorization | {"Idempotency-Key": key or new_key()}
        return self.send(name, path, msgspec.json.encode(fields), headers, [201, *refusals])

    def anyone(self) -> int:
        """Half of all payments are on an eighth of the cards."""
        return int(self.cast.accounts * random.random() ** 3)

    def authorize(
        self, number: int, amount: int, post: Callable[..., Answer] | None = None, **fields: Any
    ) -> Hold | None:
        merchant = self.cast.merchant(int(self.cast.merchants * random.random() ** 2))
        fields |= {"card": self.cast.card(number), "merchant": {"id": merchant, "mcc": "5411"}}
        answer = (post or self.post)(
            "authorize", "/v1/holds", 402, amount=amount, currency=CURRENCY, **fields
        )
        if not answer.done:
            return None
        body = answer.body
        hold = Hold(f"/v1/holds/{body['id']}", self.cast.account(number), merchant, body["authorized"])
        if not (0 < hold.amount <= amount if fields.get("allow_partial") else hold.amount == amount):
            raise WrongAnswer(f"{amount} was asked for, and {hold.amount} approved.")
        books.held[hold.account] += hold.amount
        return hold

    def close(self, hold: Hold, captured: int = 0) -> None:
        """Writes down that nothing is held any more."""
        books.held[hold.account] -= hold.amount
        if captured:
            books.posted[hold.account] -= captured
            books.owed[hold.merchant] += captured
            books.captures[hold.merchant] += 1

    def deposit(self, number: int, amount: int, post: Callable[..., Answer] | None = None) -> None:
        account = self.cast.account(number)
        (post or self.post)("deposit", "/v1/deposits", account=account, amount=amount, currency=CURRENCY)
        books.posted[account] += amount


def new_key() -> str:
    return secrets.token_urlsafe(16)


def at_once(*calls: Callable[[], Answer]) -> list[Answer]:
    greenlets = [gevent.spawn(call) for call in calls]
    gevent.joinall(greenlets)
    return [greenlet.get() for greenlet in greenlets]
