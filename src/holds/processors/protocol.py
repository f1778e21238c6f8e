"""What an adapter provides, and the few things that all of them need."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, ClassVar, TypeVar

import msgspec
from msgspec import Meta, Struct

from holds.card_numbers import IN_REFERENCES, has_card_number
from holds.commands import Acceptor, Command, Request, fingerprint, key_digest
from holds.outcomes import Outcome
from holds.parsing import invalid
from holds.settings import Settings

# Short enough to make a hold's id with the processor's name in front.
ProcessorId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,112}$(?!\n)")]
CurrencyCode = Annotated[str, Meta(pattern=r"^[A-Za-z]{3}$(?!\n)")]
UnixTime = Annotated[int, Meta(ge=0, le=2**34)]

_T = TypeVar("_T")


class Reply(Struct):
    status: int
    body: bytes  # JSON.
    headers: tuple[tuple[bytes, bytes], ...] = ()


class Question(Struct):
    """A real-time request. `answer` is also given the refusal when no decision could be made in time."""

    request: Request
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
    limit_s: ClassVar[float]  # How long the processor waits for the answer to a question.
    asks: ClassVar[bool] = True  # Whether it has real-time questions at all.
    acknowledgement: ClassVar[Reply] = Reply(200, b"{}")

    def __init__(self, settings: Settings) -> None:
        self.secrets = settings.texts(f"{self.name.upper()}_SECRET")

    @property
    def configured(self) -> bool:
        return bool(self.secrets)

    @abstractmethod
    def is_authentic(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        """Header names are in lower case."""

    @abstractmethod
    def question(self, body: bytes) -> Question: ...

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


def occurred(unix_time: float) -> datetime:
    """A processor's clock may run ahead of ours, but nothing has occurred in the future."""
    return min(datetime.fromtimestamp(unix_time, UTC), datetime.now(UTC))
