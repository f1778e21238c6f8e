"""The system under test, in its production shape, on loopback."""

import asyncio
import os
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from hashlib import sha256
from itertools import cycle
from pathlib import Path

import httpx
from holds.db import migrations
from holds.db.private import find_redis, free_port
from holds.db.private.folder import write_secret
from holds.feed.keys import create_key

from loadtests.faults.patroni import Cluster, Roles
from loadtests.faults.processes import HarnessError, Program, until
from loadtests.faults.wires import Wire

HOLDS = (sys.executable, "-m", "holds")


class ServiceNode(Program):
    def __init__(self, name: str, folder: Path, cluster: Cluster, variables: dict[str, str]) -> None:
        self.port = free_port()
        self.wires = {member: Wire(member.port) for member in cluster.members}
        url = cluster.url([wire.port for wire in self.wires.values()])
        command = [*HOLDS, "serve", "--port", str(self.port)]
        super().__init__(name, folder, command, env=variables | {"HOLDS_DATABASE_URL": url})


class System:
    def __init__(self, folder: Path, http: httpx.AsyncClient, replicated: bool) -> None:
        self.api_key, self.replicated, self._http = secrets.token_hex(24), replicated, http
        self._checkpoints, signing_key = folder / "checkpoints", folder / "keys" / "signing.pem"
        self._checkpoints.mkdir()
        signing_key.parent.mkdir()
        create_key(signing_key)
        self.cluster = Cluster(folder, http, replicated)
        if not (redis := find_redis()):
            raise HarnessError("Redis is not installed.")
        port, password = free_port(), secrets.token_hex(16)
        write_secret(folder / "redis.conf", f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n')
        self.redis = Program("redis", folder, [redis, folder / "redis.conf"])
        self._variables = {
            name: value for name, value in os.environ.items() if not name.startswith("HOLDS_")
        } | {
            "HOLDS_API_KEY": self.api_key,
            "HOLDS_DATABASE_URL": self.cluster.url(),
            "HOLDS_REDIS_URL": f"redis://:{password}@127.0.0.1:{port}/0",
            "HOLDS_SIGNING_KEY_FILE": str(signing_key),
            "HOLDS_DURABILITY": "replicated" if replicated else "single-node",
        }
        self.nodes = [ServiceNode(f"node-{n}", folder, self.cluster, self._variables) for n in (1, 2)]

    async def whole(self) -> Roles:
        """Waits until every part is in order."""
        roles = await self.cluster.whole()

        async def healthy() -> bool:
            urls = (f"http://127.0.0.1:{node.port}/health" for node in self.nodes)
            return all([(await self._http.get(url)).is_success for url in urls])

        await until("both nodes to take writes", healthy)
        return roles

    async def keep_checkpoints(self, stop: asyncio.Event) -> None:
        """As an auditor would. No failover may take back what one of them covers."""
        headers = {"Authorization": f"Bearer {self.api_key}"}
        for node in cycle(self.nodes):
            with suppress(httpx.TransportError):
                answer = await self._http.get(f"http://127.0.0.1:{node.port}/v1/checkpoint", headers=headers)
                if answer.is_success:
                    (self._checkpoints / sha256(answer.content).hexdigest()).write_bytes(answer.content)
            await asyncio.sleep(0.3)
            if stop.is_set():
                return

    async def verify(self) -> tuple[bool, str]:
        if not (kept := [f"--checkpoint={path}" for path in self._checkpoints.iterdir()]):
            return False, "No node gave a checkpoint."
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *HOLDS, "verify", *kept, env=self._variables, stdout=pipe, stderr=pipe
        )
        output = b"".join(await process.communicate()).decode().strip()
        return process.returncode == 0, output


@asynccontextmanager
async def running(folder: Path, *, replicated: bool) -> AsyncIterator[System]:
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(httpx.AsyncClient(trust_env=False))
        system = System(folder, http, replicated)
        stack.callback(system.cluster.close)
        await system.cluster.start()
        await system.cluster.whole()
        await migrations.migrate(system.cluster.url())
        for node in system.nodes:
            for wire in node.wires.values():
                await wire.start()
                stack.push_async_callback(wire.close)
        for program in (system.redis, *system.nodes):
            program.start()
            stack.callback(program.kill)
        await system.whole()
        yield system
