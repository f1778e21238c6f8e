"""One run: traffic, a seeded series of faults, and the checks."""

import asyncio
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from operator import itemgetter
from pathlib import Path
from random import Random
from time import monotonic

from msgspec import Struct
from msgspec.structs import astuple

from loadtests.faults.checks import Findings, check
from loadtests.faults.clients import ACCOUNTS, Client, History
from loadtests.faults.injuries import INJURIES, Scene
from loadtests.faults.processes import until
from loadtests.faults.system import System, running

CALM_S = 0.5  # Of plain traffic before each fault.


class Plan(Struct):
    seed: int
    faults: list[str]
    rounds: int
    clients: int
    pause_s: float  # Between a client's lifecycles.
    replicated: bool


class Report(Struct):
    plan: Plan
    commands: int
    declined: int
    retries: Counter[str]
    recovery_s: dict[str, list[float]]  # By fault: from each strike until every account took a write.
    findings: Findings
    passed: bool


async def run(plan: Plan, folder: Path) -> Report:
    history, stop = History(), asyncio.Event()
    async with running(folder, replicated=plan.replicated) as system:
        ports = [node.port for node in system.nodes]
        # Some keep to one node, or a frozen node would soon have every client waiting for it.
        choices = [ports, ports, ports[:1], ports[1:]]
        clients = [
            Client(f"c{n}", plan.seed, choices[n % 4], system.api_key, history) for n in range(plan.clients)
        ]
        await clients[0].open_accounts()
        async with asyncio.TaskGroup() as traffic:
            for client in clients:
                traffic.create_task(client.run(stop, plan.pause_s))
            traffic.create_task(system.keep_checkpoints(stop))
            recovery_s = await _strike(plan, system, history)
            stop.set()
        findings = await check(system, history, clients)
        for client in clients:
            client.close()
    declined = sum(command.answers[0].status == 402 for command in history.commands)
    passed = not any(astuple(findings))
    return Report(plan, len(history.commands), declined, history.retries, recovery_s, findings, passed)


async def _strike(plan: Plan, system: System, history: History) -> dict[str, list[float]]:
    chance, recovery_s = Random(plan.seed), defaultdict(list)
    for _ in range(plan.rounds):
        for name in chance.sample(plan.faults, len(plan.faults)):
            scene = Scene(system, await system.whole(), history, chance)
            await asyncio.sleep(CALM_S)
            async with INJURIES[name](scene):
                recovery_s[name].append(await _time_to_recover(history))
            print(f"{name}: writes again after {recovery_s[name][-1]:.1f} s", file=sys.stderr)
    await asyncio.sleep(CALM_S)
    return recovery_s


async def _time_to_recover(history: History) -> float:
    struck_at = monotonic()

    async def recovered_at() -> float | None:
        waiting, start = set(ACCOUNTS), bisect_left(history.decisions, struck_at, key=itemgetter(1))
        for sent_at, answered_at, account in history.decisions[start:]:
            if sent_at > struck_at:
                waiting.discard(account)
            if not waiting:
                return answered_at
        return None

    return round(await until("writes to be taken again", recovered_at) - struck_at, 2)
