"""Gives a plan to the engine."""

import asyncio
from collections.abc import Callable, Iterator
from itertools import batched

from holds.commands import Request
from holds.engine.scheduler import BATCH_REQUESTS_MAX, BATCHES_IN_FLIGHT, Engine
from holds.importing.planning import Plan
from holds.outcomes import Outcome, Refusal

ATTEMPTS = 5
PAUSE_S = 1.0


async def apply(engine: Engine, plan: Plan, advance: Callable[[int], None]) -> None:
    """Each slice commits by itself, and is harmless to repeat. Live traffic goes on in between."""

    async def work(slices: Iterator[tuple[Request, ...]]) -> None:
        for requests in slices:
            if refused := await _submit(engine, list(requests)):
                detail = (
                    f"The import stopped part of the way. {refused.body.detail} Run it again to finish it."
                )
                raise Refusal(refused.body.code, detail)
            advance(len(requests))

    for stage in plan.stages:
        slices = batched(stage, BATCH_REQUESTS_MAX)
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(BATCHES_IN_FLIGHT):
                    workers.create_task(work(slices))
        except* Refusal as refusals:
            raise refusals.exceptions[0] from None


async def _submit(engine: Engine, requests: list[Request]) -> Outcome | None:
    """The first refusal, if there is one."""
    for _ in range(ATTEMPTS):
        refused = next((each for each in await engine.submit_in_order(requests) if each.status != 201), None)
        if not refused or refused.status != 503:
            break
        await asyncio.sleep(PAUSE_S)
    return refused
