"""One payment as its processor keeps it. A subclass puts each step in that processor's words."""

import secrets
import time
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from holds.settings import Settings, SettingsError
from holds.simulator.lifecycle import QUESTIONS, Action, Step

_encode = msgspec.json.Encoder(decimal_format="number").encode


class Shop(Struct, frozen=True):
    id: str = "shop_1"
    name: str = "Corner Shop"
    mcc: str = "5411"
    country: str = "US"
    country_alpha3: str = "USA"
    online: bool = False


class Delivery(Struct):
    path: str
    body: bytes
    headers: dict[str, str]
    label: str  # The processor's own name for it.

    @property
    def is_question(self) -> bool:
        return self.path.endswith("/authorize")


class Answer(Struct):
    approved: bool
    amount: int | None = None  # If only part was approved.
    reason: str | None = None


def basic(login: str) -> dict[str, str]:
    return {"authorization": f"Basic {b64encode(login.encode()).decode()}"}


class Payment(ABC):
    processor: ClassVar[str]
    lacks: ClassVar[frozenset[Action]] = frozenset()  # What the processor has no message for.
    # Each step takes a second. The service dates a question by its own clock, and the rest must follow that.
    head_start_s: ClassVar[int] = 0

    def __init__(
        self, settings: Settings, card: str, currency: str = "USD", shop: Shop | None = None, id: str = ""
    ) -> None:
        self.settings, self.card, self.currency, self.shop = settings, card, currency, shop or Shop()
        self.id = id or self.new_id()
        self.steps = 0
        self.started = int(time.time()) - self.head_start_s
        self.unreported = False  # Whether the last question's outcome is still to come.
        self.asked = Step(Action.ASK)  # The last question.
        self.answer = Answer(True)  # The service's answer to it.
        self.approved = False  # Whether there is an approved authorisation.
        self.closed = False
        self.total = 0  # What is authorised, less what was reversed.
        self.captured = 0

    @property
    def hold_id(self) -> str:
        return f"{self.processor}:{self.id}"

    @property
    def held(self) -> int:
        return 0 if self.closed else max(self.total - self.captured, 0)

    @property
    def now(self) -> int:
        return self.started + self.steps

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.now, UTC)

    def deliveries(self, steps: Iterable[Step]) -> list[Delivery]:
        """The messages of these steps, in order. `confirm` takes `answer` to be what the service said."""
        return [delivery for step in steps for delivery in self._take(step)]

    def _take(self, step: Step) -> list[Delivery]:
        if step.action in self.lacks:
            raise ValueError(f"{self.processor.title()} has no message for `{step.action}`.")
        self.steps += 1
        action, amount = step.action, step.amount or 0
        if action in QUESTIONS:
            self.asked, self.answer, self.unreported = step, Answer(True), True
            return [self.ask(step)]
        if action in (Action.CONFIRM, Action.APPROVE, Action.DECLINE):
            return self._decide(step)
        if action == Action.REVERSE and step.amount is None:
            amount = self.held if self.asked.action != Action.ASK_CREDIT else self.asked.amount or 0
        held = self.held
        if action == Action.ADVISE:
            self.total, self.approved = amount, True
        elif action == Action.REVERSE:
            self.total, self.closed = max(self.total - amount, 0), self.closed or step.amount is None
        elif action == Action.EXPIRE:
            amount, self.closed = held, True
        elif action == Action.CAPTURE:
            self.captured, self.closed = self.captured + amount, self.closed or step.final
        return self.happen(Step(action, amount, step.final), held - self.held)

    def _decide(self, step: Step) -> list[Delivery]:
        if not self.unreported:  # The service was never asked.
            self.asked, self.answer = Step(Action.ASK_MORE if self.approved else Action.ASK), Answer(True)
        self.unreported = False
        question, confirms = self.asked.action, step.action == Action.CONFIRM
        approved = self.answer.approved if confirms else step.action == Action.APPROVE
        amount = (confirms and self.answer.amount) or step.amount or self.asked.amount or 0
        if approved and question in (Action.ASK, Action.ASK_MORE, Action.ASK_DEBIT):
            self.total, self.approved = self.total + amount, True
            if question == Action.ASK_DEBIT:
                self.captured, self.closed = amount, True
        return self.decide(question, amount, approved)

    def delivery(self, endpoint: str, label: str, body: object) -> Delivery:
        return self.signed(self.settings, endpoint, _encode(body), label)

    @classmethod
    def signed(cls, settings: Settings, endpoint: str, body: bytes, label: str = "") -> Delivery:
        """Any body, as the processor would deliver it to `authorize` or `events`."""
        headers = {"content-type": "application/json"} | cls.credentials(settings, body)
        return Delivery(f"/webhooks/{cls.processor}/{endpoint}", body, headers, label)

    @classmethod
    def setting(cls, settings: Settings, name: str) -> str:
        values = settings.texts(name := f"{cls.processor.upper()}_{name}")
        if not values:
            raise SettingsError(f"Set HOLDS_{name} as the service has it. `holds dev` writes it to `env`.")
        return values[0]

    @classmethod  # noqa: B027
    def check_currency(cls, settings: Settings, currency: str) -> None:
        """Raises SettingsError if the service would not read this processor's amounts in that currency."""

    def new_id(self) -> str:
        return secrets.token_hex(10)  # Too long to be taken for a card number.

    @classmethod
    @abstractmethod
    def credentials(cls, settings: Settings, body: bytes) -> dict[str, str]:
        """The headers that authenticate a body."""

    @abstractmethod
    def ask(self, question: Step) -> Delivery: ...

    @abstractmethod
    def hear(self, status: int, body: Any) -> Answer:
        """Reads the service's reply to a question."""

    @abstractmethod
    def decide(self, question: Action, amount: int, approved: bool) -> list[Delivery]:
        """Reports what came of a question, whether or not the service was asked it."""

    @abstractmethod
    def happen(self, step: Step, released: int) -> list[Delivery]:
        """Reports a later step, which has its amount and has lowered `held` by `released`."""
