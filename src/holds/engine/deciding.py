"""Decides a batch's jobs in order, in memory, from what was loaded."""

import asyncio
import logging
from collections.abc import Hashable

from msgspec import Struct
from msgspec.structs import replace

from holds.commands import Bookkeeping, Create, Exchange, HoldCommand, Link, Open, Patch, Post, Request, TopUp
from holds.engine.book import Answer, Book, Loaded
from holds.engine.bookkeeping import decide_bookkeeping
from holds.engine.holds import decide_hold
from holds.engine.linking import decide_link
from holds.engine.loading import Needs
from holds.engine.movements import decide_exchange, decide_post, decide_reverse
from holds.engine.opening import decide_open
from holds.engine.registry import decide_create, decide_patch
from holds.engine.top_ups import decide_top_up
from holds.outcomes import Code, Outcome, Refusal

log = logging.getLogger(__name__)

_KEPT = (402, 409)  # Refusals that are decisions, and so use their key up.


class Waiter(Struct):
    """A caller, who is woken when it has no more jobs to wait for."""

    done: asyncio.Future[None]
    jobs: int = 1


class Job(Struct, eq=False):
    """Requests that succeed or fail together."""

    requests: list[Request]
    deadline: float  # On the event loop's clock.
    waiter: Waiter
    # If so, a refusal undoes the whole job and uses no key up, so it can be tried again later.
    retriable: bool = False
    outcomes: list[Outcome] = []
    misses: int = 0  # How often its lane has got no connection.


class Decided(Struct):
    book: Book
    outcomes: dict[Job, list[Outcome]]
    # The jobs of each parcel that must wait, and the busy accounts that the first of them needs.
    deferred: list[tuple[list[Job], frozenset[int]]]


class _JobFailed(Exception):
    def __init__(self, job: Job, outcome: Outcome) -> None:
        self.job, self.outcome = job, outcome


def decide(loaded: Loaded, parcels: list[list[Job]]) -> Decided:
    """A job that fails half-way is undone by deciding the batch again without it."""
    failed: dict[Job, Outcome] = {}
    while True:
        try:
            return _decide_parcels(Book(loaded), parcels, failed)
        except _JobFailed as failure:
            failed[failure.job] = failure.outcome


def _decide_parcels(book: Book, parcels: list[list[Job]], failed: dict[Job, Outcome]) -> Decided:
    decided = Decided(book, {}, [])
    busy = frozenset(book.loaded.state["busy"])
    for parcel in parcels:
        waiting: list[Job] = []
        blocked: set[Hashable] = set()
        for job in parcel:
            if busy:
                # A job also waits if it touches anything that an earlier waiting job does.
                touched = _touched(book, job)
                if not (touched.isdisjoint(busy) and touched.isdisjoint(blocked)):
                    if not waiting:
                        decided.deferred.append((waiting, busy.intersection(touched)))
                    waiting.append(job)
                    blocked |= touched
                    continue
            if job in failed:
                decided.outcomes[job] = [failed[job]] * len(job.requests)
            else:
                decided.outcomes[job] = _decide_job(book, job)
    return decided


def _touched(book: Book, job: Job) -> set[Hashable]:
    """The names and keys that a job uses, and the ids of the accounts that they lead to."""
    needs = Needs()
    for request in job.requests:
        needs.add(request.command, book.loaded.transactions)
    holds = needs.holds + [book.aliases[alias] for alias in needs.aliases if alias in book.aliases]
    return {
        *needs.locking, *needs.cards, *needs.aliases, *holds,
        *[name for name in needs.reading if name not in book.accounts],  # It may be about to be created.
        *[request.key for request in job.requests if request.key],
        *[book.accounts[name].id for name in needs.locking if name in book.accounts],
        *[book.cards[token].account_id for token in needs.cards if token in book.cards],
        *[book.holds[id].account.id for id in holds if id in book.holds],
    }  # fmt: skip


def _decide_job(book: Book, job: Job) -> list[Outcome]:
    changes = book.changes if job.retriable else 0
    outcomes = []
    for request in job.requests:
        try:
            outcome = _decide_request(book, request, keep_refusal=not job.retriable)
        except Exception as error:
            log.exception("A %s command failed", type(request.command).__name__)
            raise _JobFailed(job, internal_error()) from error
        if job.retriable and outcome.code not in (None, Code.IDEMPOTENCY_CONFLICT):
            if book.changes != changes:
                raise _JobFailed(job, outcome)
            return [outcome] * len(job.requests)
        outcomes.append(outcome)
    return outcomes


def _decide_request(book: Book, request: Request, *, keep_refusal: bool) -> Outcome:
    key, command, actor = request.key, request.command, request.actor
    if key in book.answers:
        answer = book.answers[key]
        if answer.fingerprint != request.fingerprint:
            return Refusal(Code.IDEMPOTENCY_CONFLICT, "This key was used for a different request.").outcome()
        return replace(answer.outcome, replayed=True)
    record_id = code = detail = None
    try:
        if isinstance(command, HoldCommand):
            record_id, outcome = decide_hold(book, command, actor)
        elif isinstance(command, Post):
            record_id, outcome = decide_post(book, command, actor)
        elif isinstance(command, Exchange):
            record_id, outcome = decide_exchange(book, command, actor)
        elif isinstance(command, Bookkeeping):
            return decide_bookkeeping(book, command, actor)
        elif isinstance(command, TopUp):
            record_id, outcome = decide_top_up(book, command, actor)
        elif isinstance(command, Link):
            record_id, outcome = decide_link(book, command, actor)
        elif isinstance(command, Create):
            return decide_create(book, command, actor)
        elif isinstance(command, Open):
            record_id, outcome = decide_open(book, command, actor)
        elif isinstance(command, Patch):
            return decide_patch(book, command, actor)
        else:
            record_id, outcome = decide_reverse(book, command, actor)
    except Refusal as refusal:
        outcome, code, detail = refusal.outcome(), refusal.code, refusal.detail
        if not (keep_refusal and outcome.status in _KEPT):
            return outcome
    if key:
        book.answers[key] = Answer(request.fingerprint, outcome)
        book.decisions.append((key, request.fingerprint, record_id, code, detail))
    return outcome


def internal_error() -> Outcome:
    return Refusal(Code.INTERNAL_ERROR, "The command failed, and nothing was changed.").outcome()
