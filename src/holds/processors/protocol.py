"""What an adapter provides, and the few things that all of them need."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, ClassVar, TypeVar

import msgspec
from msgspec import Meta, Struct

from holds.card_numbers import IN_REFERENCES, has_card_number
from holds.commands import Acceptor, Command, HoldCommand, Kind, Request, fingerprint, key_digest
from holds.outcomes import Outcome, Refusal
from holds.parsing import CLOCK_SKEW_MAX, invalid
from holds.settings import Settings, SettingsError

EVENTS_MAX = 1_000  # In one payment's history.
SIGNATURE_AGE_MAX_S = 300

# Short enough to make a hold's id with the processor's name in front.
ProcessorId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,112}$(?!\n)")]
CurrencyCode = Annotated[str, Meta(pattern=r"^[A-Za-z]{3}$(?!\n)")]
UnixTime = Annotated[int, Meta(ge=0, le=2**34)]
Word = Annotated[str, Meta(pattern=r"^[!-~]{1,128}$(?!\n)")]  # A type or a status, from a list that may grow.

_NETWORKS = {"mc": "mastercard"} | {
    name: name for name in ("visa", "mastercard", "maestro", "discover", "amex")
}
_TICK = timedelta(microseconds=1)

_T = TypeVar("_T")


class Reply(Struct):
    status: int
    body: bytes  # JSON.
    headers: tuple[tuple[bytes, bytes], ...] = ()


class Question(Struct):
    """A real-time request. `answer` is also given the refusal when no decision could be made in time."""

    request: Request | Refusal  # A refusal is declined without a decision.
    answer: Callable[[Outcome], Reply]
    live: bool | None = None  # Whether it is marked as live or as a test, if it is marked.


class Message(Struct):
    """One thing that has happened."""

    id: str  # The same on every delivery.
    kind: str
    body: bytes  # JSON, cut down to the fields that `translate` reads. The inbox stores this.
    live: bool | None = None


class Untranslatable(Exception):
    """A message that may move money, in a way that the adapter does not know. It waits in the inbox."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason, self.detail = reason, detail
        super().__init__(detail)


class Processor(ABC):
    """Methods that read a body raise a 400 `Refusal` if it is malformed."""

    name: ClassVar[str]
    limit_s: float = 2.0  # How long the processor waits for the answer to a question.
    window_s: int = 4 * 86_400  # An approval that it has not confirmed by then is released.
    asks: ClassVar[bool] = True  # Whether it has real-time questions at all.
    acknowledgement: ClassVar[Reply] = Reply(200, b"{}")

    def __init__(self, settings: Settings) -> None:
        self.secrets = settings.texts(f"{self.name.upper()}_SECRET")
        if limit_ms := self._number(settings, "LIMIT_MS", 60_000):
            self.limit_s = limit_ms / 1_000
        self.window_s = self._number(settings, "WINDOW_S", 366 * 86_400) or self.window_s

    def _number(self, settings: Settings, name: str, most: int) -> int | None:
        text = settings.text(name := f"{self.name.upper()}_{name}")
        if text and not (text.isascii() and text.isdigit() and 0 < float(text) <= most):
            raise SettingsError(f"HOLDS_{name} must be a whole number from 1 to {most}.")
        return int(text) if text else None

    @property
    def configured(self) -> bool:
        return bool(self.secrets)

    @abstractmethod
    def is_authentic(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        """Header names are in lower case."""

    def is_authentic_question(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        return self.is_authentic(headers, body)

    @abstractmethod
    def question(self, body: bytes, headers: Mapping[bytes, bytes]) -> Question: ...

    @abstractmethod
    def messages(self, body: bytes) -> list[Message]:
        """Splits a delivery of events, leaving out those that can never move money."""

    @abstractmethod
    def translate(self, body: bytes) -> list[Request]:
        """What one message's body asks for. The requests succeed or fail together."""

    def request(self, key: str, command: Command, *essence: object) -> Request:
        """`key` names the movement. If it comes again with another `essence`, it is not a repeat."""
        return Request(
            command,
            self.name,
            key_digest(f"webhook:{self.name}", key),
            fingerprint(msgspec.json.encode(essence)),
        )

    def asking(self, key: str, command: HoldCommand, *essence: object) -> Request:
        """A real-time question, whose approval stands until the processor reports what came of it."""
        command.provisional, command.window_s = True, self.window_s
        return self.request(key, command, *essence)

    def check(self, kind: Kind, card: str, currency: str | None) -> Request:
        """A balance inquiry, or a credit's authorisation. Neither holds anything."""
        return Request(HoldCommand(kind, card=card, currency=currency, processor=self.name), self.name)

    def cross_check(self, last: HoldCommand, held: int, version: list[int]) -> Request:
        """The processor's own figure for what is held, after the event `last`."""
        command = HoldCommand(Kind.REPORT, last.hold, card=last.card, currency=last.currency, force=True)
        command.processor, command.held, command.version = self.name, held, version
        command.occurred_at = last.occurred_at and last.occurred_at + _TICK
        return Request(command, self.name)

    def id(self, own_id: str) -> str:
        """The hold id or alias for one of the processor's own ids."""
        return f"{self.name}:{own_id}"


def decode(body: bytes | msgspec.Raw, type: type[_T]) -> _T:
    try:
        return msgspec.json.decode(body, type=type)
    except (msgspec.DecodeError, ValueError) as error:
        raise invalid(error) from None
    except RecursionError:
        raise invalid("The body is nested too deeply.") from None


def acceptor(id: str | None, name: str | None, mcc: str | None, country: str | None) -> Acceptor:
    """A merchant's details never stop a payment: what cannot be stored is dropped."""
    id, name = _storable(id), _storable(name)
    return Acceptor(
        None if id and has_card_number(id, IN_REFERENCES) else id,
        None if name and has_card_number(name) else name,
        _storable(mcc),
        _storable(country),
    )


def _storable(text: str | None) -> str | None:
    return text and text.replace("\0", "").strip()[:255] or None


def network_name(name: str | None) -> str | None:
    return _NETWORKS.get(name.lower()) if name else None


def is_fresh(timestamp: bytes) -> bool:
    """Whether a signature's Unix time is near enough to now."""
    return timestamp.isdigit() and abs(time.time() - float(timestamp)) <= SIGNATURE_AGE_MAX_S


def plausible(stated: datetime | None) -> datetime:
    """Times put a payment's messages in order, so one is kept even if its clock runs a little ahead."""
    now = datetime.now(UTC)
    return stated.astimezone(UTC) if stated and stated.year >= 1970 and stated - now < CLOCK_SKEW_MAX else now


def in_sequence(times: Iterable[datetime | None]) -> Iterator[datetime]:
    """The times of a history's events, moved just enough to keep its order, with room for a cross-check."""
    last: datetime | None = None
    for stated in times:
        last = max(plausible(stated or last), last + 2 * _TICK) if last else plausible(stated)
        yield last


def occurred(unix_time: float) -> datetime:
    """A processor's clock may run ahead of ours, but nothing has occurred in the future."""
    return min(datetime.fromtimestamp(unix_time, UTC), datetime.now(UTC))
