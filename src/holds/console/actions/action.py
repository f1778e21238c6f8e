"""What every action has in common."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

from msgspec import Struct, field

from holds.access.scopes import Caller, Scope
from holds.console.forms import Upload
from holds.node import Node
from holds.outcomes import Outcome, Refusal
from holds.parsing import convert


class Input(NamedTuple):
    """A field that the operator fills in. The others come from the page that offers the action."""

    name: str
    label: str
    hint: str
    type: str = "text"
    required: bool = True
    choices: tuple[tuple[str, str], ...] = ()  # Values and their labels.
    folded: bool = False  # Seldom needed, and so out of sight.


class Review(Struct):
    """What the operator is shown before confirming."""

    back: str
    facts: dict[str, str | None] = field(default_factory=dict)


class Order(NamedTuple):
    """A confirmed form."""

    node: Node
    caller: Caller
    reason: str
    key: str  # The same when the same form comes again.
    uploads: dict[str, Upload]


class Done(NamedTuple):
    notice: str
    location: str | None = None  # Where to go next, if not back.


class Action(Struct, kw_only=True):
    """Its fields are those of its form."""

    name: ClassVar[str]
    title: ClassVar[str]
    effect: ClassVar[str]
    needs: ClassVar[tuple[Scope, ...]] = (Scope.OPERATE,)
    inputs: ClassVar[tuple[Input, ...]] = ()
    upload_bytes_max: ClassVar[int] = 0

    @classmethod
    def of(cls, fields: Mapping[str, str]) -> Self:
        return convert(fields, cls)

    @property
    def subject(self) -> str | None:
        """What the audit log says that it was done to."""
        return getattr(self, "id", None)

    async def review(self, node: Node) -> Review:
        """Raises a `Refusal` if it cannot be done."""
        raise NotImplementedError

    async def foresee(self, node: Node, actor: str) -> dict[str, str | None]:
        """More to show with the review, which is not worth working out again once it is confirmed."""
        return {}

    async def run(self, order: Order) -> Done:
        raise NotImplementedError


def succeeded(outcome: Outcome) -> Outcome:
    if outcome.code:
        raise Refusal(outcome.code, outcome.body.detail)
    return outcome
