"""The faults. Each strikes, yields while the system has to cope, and then repairs what it broke."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from random import Random
from typing import NamedTuple

from loadtests.faults.clients import History
from loadtests.faults.patroni import Roles
from loadtests.faults.processes import until
from loadtests.faults.system import ServiceNode, System
from loadtests.faults.wires import Trap

CUTS = 10
PARTITIONED_S = 1.0
AT_STAKE = 50  # With asynchronous replication, however slow the machine.


class Scene(NamedTuple):
    system: System
    roles: Roles
    history: History
    chance: Random


Injury = Callable[[Scene], AbstractAsyncContextManager[None]]


@asynccontextmanager
async def kill_node(scene: Scene) -> AsyncIterator[None]:
    node = scene.chance.choice(scene.system.nodes)
    node.kill()
    yield
    node.start()


@asynccontextmanager
async def kill_redis(scene: Scene) -> AsyncIterator[None]:
    scene.system.redis.kill()
    yield
    await asyncio.sleep(1)
    scene.system.redis.start()


@asynccontextmanager
async def cut_replies(scene: Scene) -> AsyncIterator[None]:
    """Work commits, and the line is cut before the node hears so, or before the client does."""
    left = scene.history.replies_to_drop = CUTS

    async def cut() -> bool:
        nonlocal left
        left -= 1
        return left >= 0

    async def all_cut() -> bool:
        return left <= 0 and not scene.history.replies_to_drop

    with _trapped(scene.system.nodes, cut):
        await until("commits to cut off", all_cut)
    yield


@asynccontextmanager
async def freeze_node(scene: Scene) -> AsyncIterator[None]:
    """It stops with its accounts locked and its rows written, just short of committing them."""
    node = scene.chance.choice(scene.system.nodes)
    frozen, thawed = asyncio.Event(), asyncio.Event()

    async def freeze() -> bool:
        node.process.send_signal(signal.SIGSTOP)
        frozen.set()
        await thawed.wait()
        return False

    async def is_frozen() -> bool:
        return frozen.is_set()

    with _trapped([node], freeze):
        await until("a commit to freeze in", is_frozen)
    yield
    node.process.send_signal(signal.SIGCONT)
    thawed.set()


@asynccontextmanager
async def stop_standby(scene: Scene) -> AsyncIterator[None]:
    standby = scene.roles.standbys[0]
    standby.kill()
    yield
    standby.start()


@asynccontextmanager
async def kill_postgres(scene: Scene) -> AsyncIterator[None]:
    """The primary's server crashes. Its Patroni lives on, and hands over."""
    scene.roles.primary.signal_servers(signal.SIGKILL)
    yield


@asynccontextmanager
async def lose_primary(scene: Scene) -> AsyncIterator[None]:
    """The primary is cut off from its standbys while it takes requests, and then falls silent."""
    primary = scene.roles.primary
    primary.signal_servers(signal.SIGSTOP, titled="walsender")
    decided = len(scene.history.decisions)

    async def enough_to_lose() -> bool:
        return scene.system.replicated or len(scene.history.decisions) > decided + AT_STAKE

    await asyncio.sleep(PARTITIONED_S)
    await until("answers that no standby has", enough_to_lose)
    wires = [node.wires[primary] for node in scene.system.nodes]
    for wire in wires:
        wire.alive.clear()
    primary.kill()
    yield
    for wire in wires:
        wire.alive.set()
    primary.start()


@contextmanager
def _trapped(nodes: list[ServiceNode], trap: Trap) -> Iterator[None]:
    wires = [wire for node in nodes for wire in node.wires.values()]
    for wire in wires:
        wire.trap = trap
    yield
    for wire in wires:
        wire.trap = None


INJURIES: dict[str, Injury] = {
    "kill-node": kill_node,
    "kill-redis": kill_redis,
    "cut-replies": cut_replies,
    "freeze-node": freeze_node,
    "stop-standby": stop_standby,
    "kill-postgres": kill_postgres,
    "lose-primary": lose_primary,
}
FAILOVERS = ("kill-postgres", "lose-primary")
