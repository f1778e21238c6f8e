"""Decides which jobs share a commit.

Whatever is waiting goes into the next batch; a lone job goes at once. Jobs travel in parcels, whose order
is kept. A parcel that finds an account locked waits in that account's lane, where it holds up no other.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Coroutine, Iterable
from contextvars import Context
from itertools import batched
from typing import Any

from asyncpg import LockNotAvailableError

from holds.cards.networks import NetworkRules
from holds.commands import HoldCommand, Request
from holds.db.connections import OUTAGES, Pool
from holds.db.watch import Watch
from holds.engine.batch import CONFLICTS, WRITING, Committer, StillBusy
from holds.engine.deciding import Job, Waiter, internal_error
from holds.outcomes import Code, Outcome, Refusal

log = logging.getLogger(__name__)

DEADLINE_S = 5.0  # A job that has not begun by then is dropped.
BATCHES_IN_FLIGHT = 3
BATCH_REQUESTS_MAX = 256
# Of a long list of commands. Large slices are quicker, but single requests would have to wait for them.
SLICE_ALONE, SLICE_SHARED = 1_000, 64
ALONE_AFTER_S = 1.0
CROWDED_JOBS = 4_000  # With this many queued, slices are small too, or a few lists could fill the queue.
PIECE_JOBS = 32  # Of a slice that cannot commit as one.
SECOND_BATCH_JOBS_MIN = 64
SECOND_BATCH_AFTER_S = 0.01
ANSWERS_PER_TURN = 4
QUEUED_JOBS_MAX = 40_000
SLICED_JOBS_MAX = 20_000  # With this many queued, slices are refused. The rest is for single requests.
LANE_CONNECTIONS = 7
LANE_TURN_WITHIN_S = 0.02  # It doubles with each miss, or stuck jobs would keep the processor busy.
STUCK_PARCELS_MAX = 400  # For an account that stays locked. Each keeps a place that other callers need.
CONFLICT_ATTEMPTS = 3

Parcel = list[Job]
_NO_ACCOUNTS = frozenset[int]()


class Engine:
    def __init__(self, url: str, *, replicated: bool, rules: NetworkRules | None = None) -> None:
        self.obstacle: str | None = None  # Why writes are being refused, if they are.
        self._committer = Committer(replicated, rules or NetworkRules())
        self._pool = Pool(url, WRITING, BATCHES_IN_FLIGHT)
        self._lane_pool = Pool(url, WRITING, LANE_CONNECTIONS)
        self._lane_turns = asyncio.Semaphore(LANE_CONNECTIONS)
        self._watch = Watch(url, replicated, self._set_obstacle)
        self._ready: deque[Parcel] = deque()
        self._slices: deque[Parcel] = deque()  # They get the room that `_ready` leaves in a batch.
        # By card, account or hold: parcels that would only collide with a batch that is in flight.
        self._behind: dict[str, list[Parcel]] = {}
        self._lanes: dict[frozenset[int], deque[Parcel]] = {}
        self._answered: deque[asyncio.Future[None]] = deque()
        self._queued = 0
        self._workers = 0
        self._last_began = self._last_single = -ALONE_AFTER_S
        self._in_flight = 0  # Jobs in the workers' batches.
        self._will_wake = False
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> "Engine":
        self._loop = asyncio.get_running_loop()
        await self._watch.check()
        self._watcher = asyncio.create_task(self._watch.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watcher.cancel()
        await asyncio.wait([self._watcher])
        while self._tasks:
            await asyncio.wait(self._tasks)
        for pool in (self._pool, self._lane_pool):
            pool.close()
        self._watch.close()

    @property
    def is_serving(self) -> bool:
        """Whether single requests are coming in, which bulk work must not hold up."""
        return self._loop.time() - self._last_single < ALONE_AFTER_S

    async def submit(self, request: Request, within_s: float = DEADLINE_S) -> Outcome:
        now = self._last_single = self._loop.time()
        job = Job([request], now + within_s, Waiter(self._loop.create_future()))
        self._enqueue([job])
        await job.waiter.done
        return job.outcomes[0]

    async def submit_together(self, requests: list[Request], within_s: float = DEADLINE_S) -> list[Outcome]:
        """All or nothing. A refusal stands for every request, and uses no key up."""
        job = Job(requests, self._loop.time() + within_s, Waiter(self._loop.create_future()), retriable=True)
        self._enqueue([job])
        await job.waiter.done
        return job.outcomes

    async def submit_in_order(self, requests: list[Request]) -> list[Outcome]:
        """Each succeeds or fails alone and sees those before it. They commit in slices."""
        outcomes: list[Outcome] = []
        while (start := len(outcomes)) < len(requests):
            shared = self.is_serving or self._queued >= CROWDED_JOBS
            some = requests[start : start + (SLICE_SHARED if shared else SLICE_ALONE)]
            deadline, waiter = self._loop.time() + DEADLINE_S, Waiter(self._loop.create_future(), len(some))
            parcel = [Job([request], deadline, waiter) for request in some]
            self._enqueue(parcel, sliced=True)
            await waiter.done
            done = [job.outcomes[0] for job in parcel]
            outcomes += done
            # What follows could depend on a command that was not done, and a decline is for ever.
            if unavailable := next((outcome for outcome in done if outcome.status == 503), None):
                return outcomes + [unavailable] * (len(requests) - len(outcomes))
        return outcomes

    def _enqueue(self, parcel: Parcel, *, sliced: bool = False) -> None:
        self._queued += len(parcel)
        if self.obstacle:
            self._refuse(parcel, Code.UNAVAILABLE, self.obstacle)
        elif self._queued > (SLICED_JOBS_MAX if sliced else QUEUED_JOBS_MAX):
            self._refuse(parcel, Code.OVERLOADED, "Too many requests are waiting.")
        else:
            (self._slices if sliced else self._ready).append(parcel)
            self._wake()

    def _wake(self) -> None:
        if self._workers >= BATCHES_IN_FLIGHT:
            return
        if self._is_batch_due():
            self._workers += 1
            self._spawn(self._work())
        elif (self._ready or self._slices) and not self._will_wake:
            # The batch in flight may stall, and nothing else arrive.
            self._will_wake = True
            self._loop.call_later(SECOND_BATCH_AFTER_S, self._wake_on_time)

    def _wake_on_time(self) -> None:
        self._will_wake = False
        self._wake()

    def _is_batch_due(self) -> bool:
        """A batch has the overhead of several requests, so a few wait for one that will soon be over."""
        return bool(self._ready or self._slices) and (
            self._in_flight <= 1
            or self._queued - self._in_flight >= SECOND_BATCH_JOBS_MIN
            or self._loop.time() - self._last_began > SECOND_BATCH_AFTER_S
        )

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work, context=Context())  # Its logs are of no one request.
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _work(self) -> None:
        try:
            while self._is_batch_due():
                parcels, subjects = self._take()
                self._last_began = self._loop.time()
                self._in_flight += (jobs := sum(map(len, parcels)))
                await self._run(self._pool, parcels, _NO_ACCOUNTS)
                self._in_flight -= jobs
                for subject in subjects:
                    self._ready.extendleft(reversed(self._behind.pop(subject)))
        finally:
            self._workers -= 1
        self._wake()
        await self._pool.roll_back_chained()

    def _take(self) -> tuple[list[Parcel], set[str]]:
        while self._slices and not self._in_time([self._slices[0]]):  # Even if they would never get room.
            self._slices.popleft()
        parcels, subjects, size = [], set[str](), 0
        while (queue := self._ready or self._slices) and size < BATCH_REQUESTS_MAX:
            parcel = queue.popleft()
            command = parcel[0].requests[0].command
            subject = (
                command.card or command.account or command.hold if type(command) is HoldCommand else None
            )
            if subject and subject not in subjects:
                if subject in self._behind:
                    self._behind[subject].append(parcel)
                    continue
                self._behind[subject] = []
                subjects.add(subject)
            parcels.append(parcel)
            size += len(parcel) * len(parcel[0].requests)
        return parcels, subjects

    def _defer(self, parcel: Parcel, accounts: frozenset[int]) -> None:
        if accounts not in self._lanes:
            self._lanes[accounts] = deque()
            self._spawn(self._work_lane(accounts))
        self._lanes[accounts].append(parcel)

    async def _work_lane(self, accounts: frozenset[int]) -> None:
        lane = self._lanes[accounts]
        while lane:
            try:
                await asyncio.wait_for(
                    self._lane_turns.acquire(), LANE_TURN_WITHIN_S * 2 ** lane[0][0].misses
                )
            except TimeoutError:  # The other lanes may all be stuck, and these accounts free by now.
                for parcel in lane:
                    parcel[0].misses += 1
                self._dissolve(lane)
                break
            await self._run(self._lane_pool, _take_from(lane), accounts)
            self._lane_turns.release()
        del self._lanes[accounts]

    def _dissolve(self, lane: deque[Parcel]) -> None:
        """Sends a lane's parcels the ordinary way again."""
        while lane:
            parcel = lane.pop()
            (self._slices if _is_slice(parcel) else self._ready).appendleft(parcel)
        self._wake()

    async def _run(self, pool: Pool, parcels: list[Parcel], wait_for: frozenset[int]) -> None:
        """Answers or defers every job. If the batch cannot commit as one, each parcel is tried apart."""
        if await self._attempt(pool, parcels, wait_for) is None:
            for parcel in parcels:
                await self._run_in_pieces(pool, parcel, wait_for)

    async def _run_in_pieces(self, pool: Pool, parcel: Parcel, wait_for: frozenset[int]) -> None:
        """Only a piece that fails goes job by job: a commit for each job would outlast a slice's deadline."""
        pieces = deque(map(list, batched(parcel, PIECE_JOBS)))
        while pieces:
            piece = pieces.popleft()
            deferred = await self._attempt(pool, [piece], wait_for, alone=len(piece) == 1)
            if deferred is None:
                pieces.extendleft([job] for job in reversed(piece))
            elif deferred:
                deferred[0] += _jobs(pieces)
                return
            elif any(job.outcomes[0].status == 503 for job in piece):
                self._refuse(_jobs(pieces), Code.UNAVAILABLE, "An earlier command could not be done.")
                return

    async def _attempt(
        self, pool: Pool, parcels: list[Parcel], wait_for: frozenset[int], *, alone: bool = False
    ) -> list[Parcel] | None:
        """Returns the parcels that it deferred, or None if the batch must be split."""
        for _ in range(CONFLICT_ATTEMPTS):
            parcels[:] = self._in_time(parcels)
            if not parcels:
                return []
            try:
                chain = pool is self._pool and len(parcels) > 1  # So another is likely to follow.
                decided = await self._committer.run(pool, parcels, wait_for, chain=chain)
            except StillBusy:
                self._wait_again(parcels, wait_for)
                return parcels
            except LockNotAvailableError:  # Waiting for it again would only hold the neighbours up.
                break
            except CONFLICTS:
                continue
            except OUTAGES as error:
                log.warning("A batch was not acknowledged: %s", str(error) or "it timed out")
                self._committer.forget()
                self._refuse(_jobs(parcels), Code.UNAVAILABLE, "The database did not confirm the write.")
                return []
            except Exception:
                if not alone:
                    return None
                log.exception("A command could not be written")
                self._answer(parcels[0][0], [internal_error()] * len(parcels[0][0].requests))
                return []
            for job, outcomes in decided.outcomes.items():
                self._answer(job, outcomes)
            for parcel, busy in decided.deferred:
                if any(parcel[0] is whole[0] for whole in parcels):
                    # A job that needs several contended accounts must at last wait for them together. It
                    # begins with the one that it would lock last, so as to hold no other if that is stuck.
                    self._defer(parcel, busy | wait_for if wait_for else frozenset([max(busy)]))
                else:  # What is left of a slice has most likely met another batch, which will soon be over.
                    self._ready.appendleft(parcel)
                    self._wake()
            return [parcel for parcel, _ in decided.deferred]
        if not alone:
            return None
        self._refuse(_jobs(parcels), Code.UNAVAILABLE, "Another request is working on the same thing.")
        return []

    def _wait_again(self, parcels: list[Parcel], accounts: frozenset[int]) -> None:
        lane = self._lanes[accounts]
        lane.extendleft(reversed(parcels))
        while len(lane) > STUCK_PARCELS_MAX:
            self._refuse(lane.pop(), Code.OVERLOADED, "Too many requests are waiting for this account.")
        if len(accounts) > 1:  # Do not keep one account locked for the sake of another that is stuck.
            self._dissolve(lane)

    def _in_time(self, parcels: list[Parcel]) -> list[Parcel]:
        if self.obstacle:
            self._refuse(_jobs(parcels), Code.UNAVAILABLE, self.obstacle)
            return []
        now = self._loop.time()
        late = [parcel for parcel in parcels if parcel[0].deadline < now]
        if not late:
            return parcels
        self._refuse(_jobs(late), Code.UNAVAILABLE, "The request could not be started in time.")
        return [parcel for parcel in parcels if parcel[0].deadline >= now]

    def _answer(self, job: Job, outcomes: list[Outcome]) -> None:
        self._queued -= 1
        job.outcomes = outcomes
        job.waiter.jobs -= 1
        if not job.waiter.jobs:
            if not self._answered:
                self._loop.call_soon(self._deliver)
            self._answered.append(job.waiter.done)

    def _deliver(self) -> None:
        """Callers wake a few at a time, so that the next batch never waits long for its turn on the loop."""
        for _ in range(min(ANSWERS_PER_TURN, len(self._answered))):
            if not (done := self._answered.popleft()).cancelled():
                done.set_result(None)
        if self._answered:
            self._loop.call_soon(self._deliver)

    def _refuse(self, jobs: Iterable[Job], code: Code, detail: str) -> None:
        outcome = Refusal(code, f"{detail} Retry with the same key.").outcome()
        for job in jobs:
            self._answer(job, [outcome] * len(job.requests))

    def _set_obstacle(self, obstacle: str | None) -> None:
        self.obstacle = obstacle
        if obstacle:
            self._committer.forget()


def _take_from(lane: deque[Parcel]) -> list[Parcel]:
    """A lane's next batch. Here too, single requests go first."""
    waiting = sorted(lane, key=_is_slice)
    lane.clear()
    lane += waiting
    parcels, size = [], 0
    while lane and size < BATCH_REQUESTS_MAX:
        parcels.append(lane.popleft())
        size += len(parcels[-1])
    return parcels


def _is_slice(parcel: Parcel) -> bool:
    return len(parcel) > 1


def _jobs(parcels: Iterable[Parcel]) -> list[Job]:
    return [job for parcel in parcels for job in parcel]
