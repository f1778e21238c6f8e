"""Three PostgreSQL servers under Patroni, as deploy/patroni.yml configures them."""

import json
import os
import pwd
import secrets
import shutil
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psutil
from holds.db.private import find_postgres, free_port

from loadtests.faults.processes import Program, until

CONFIGURATION = Path(__file__).resolve().parents[2] / "deploy" / "patroni.yml"
ASYNCHRONOUS = {"synchronous_mode": False, "synchronous_mode_strict": False, "maximum_lag_on_failover": 2**40}


class Member(Program):
    def __init__(self, name: str, folder: Path, shared: dict[str, str], replicated: bool) -> None:
        self.port, self.api_port = free_port(), free_port()
        home = folder / name
        self._data, files = home / "data", home / "configuration"
        files.mkdir(parents=True)
        shutil.copy(CONFIGURATION, files / "1-deployed.yml")
        # Patroni lays a folder's files over each other. This one only makes room for three on one machine.
        local = {
            "bootstrap": {"dcs": {} if replicated else ASYNCHRONOUS},
            "postgresql": {"parameters": {"shared_buffers": "64MB", "unix_socket_directories": ""}},
            "watchdog": {"mode": "off"},
        }
        (files / "2-local.yml").write_text(json.dumps(local))
        own = {
            "NAME": name,
            "RESTAPI_LISTEN": f"127.0.0.1:{self.api_port}",
            "RESTAPI_CONNECT_ADDRESS": f"127.0.0.1:{self.api_port}",
            "POSTGRESQL_LISTEN": f"127.0.0.1:{self.port}",
            "POSTGRESQL_CONNECT_ADDRESS": f"127.0.0.1:{self.port}",
            "POSTGRESQL_DATA_DIR": str(self._data),
        }
        variables = {f"PATRONI_{key}": value for key, value in (shared | own).items()}
        variables |= {"PATH": os.environ["PATH"], "HOME": str(home)}
        super().__init__(name, folder, ["patroni", files], env=variables, **_unprivileged(home))

    def servers(self) -> list[psutil.Process]:
        """PostgreSQL's processes, the postmaster first. Patroni detaches them from itself."""
        with suppress(OSError, IndexError, psutil.Error):
            postmaster = psutil.Process(int((self._data / "postmaster.pid").read_text().split()[0]))
            if str(self._data) in postmaster.cmdline():  # The file may have outlived its process.
                return [postmaster, *postmaster.children()]
        return []

    def signal_servers(self, number: signal.Signals, titled: str = "") -> None:
        for process in self.servers():
            with suppress(psutil.Error):
                if titled in " ".join(process.cmdline()):
                    process.send_signal(number)

    def kill(self) -> None:
        """As when its machine loses power."""
        helpers = []
        with suppress(AttributeError, psutil.Error):
            if self.process.poll() is None:
                self.process.send_signal(signal.SIGSTOP)
                helpers = psutil.Process(self.process.pid).children(recursive=True)
        self.signal_servers(signal.SIGKILL)
        for helper in helpers:
            with suppress(psutil.Error):
                helper.kill()
        super().kill()

    def close(self) -> None:
        """Unlike a killed server, one that quits frees its shared memory."""
        with suppress(AttributeError):
            self.process.send_signal(signal.SIGSTOP)
        if servers := self.servers():
            self.signal_servers(signal.SIGCONT)
            servers[0].send_signal(signal.SIGQUIT)
            psutil.wait_procs(servers[1:], 5)
        self.kill()


class Roles(NamedTuple):
    primary: Member
    standbys: list[Member]  # The synchronous one first.


class Cluster:
    def __init__(self, folder: Path, http: httpx.AsyncClient, replicated: bool) -> None:
        self.password, self._http, self._replicated = secrets.token_hex(16), http, replicated
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        options = {
            "data-dir": folder / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        }
        variables = {
            "PATH": os.environ["PATH"],
            "ETCD_UNSUPPORTED_ARCH": "arm64",
        }  # As etcd 3.4 needs on Arm.
        self.etcd = Program(
            "etcd", folder, ["etcd", *(f"--{k}={v}" for k, v in options.items())], env=variables
        )
        self._etcd_url = clients
        shared = {
            "ETCD3_HOSTS": clients.removeprefix("http://"),
            "POSTGRESQL_BIN_DIR": str(find_postgres()),
            "SUPERUSER_PASSWORD": self.password,
            "REPLICATION_PASSWORD": secrets.token_hex(16),
            "RESTAPI_USERNAME": "patroni",
            "RESTAPI_PASSWORD": secrets.token_hex(16),
        }
        self.members = [Member(f"postgres-{n}", folder, shared, replicated) for n in (1, 2, 3)]

    def url(self, ports: list[int] | None = None) -> str:
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports or [member.port for member in self.members])
        return f"postgresql://postgres:{self.password}@{hosts}/postgres"

    async def start(self) -> None:
        self.etcd.start()
        await until("etcd", lambda: self._http.get(f"{self._etcd_url}/health"))
        for member in self.members:
            member.start()

    def close(self) -> None:
        for member in self.members:
            member.close()
        self.etcd.kill()

    async def whole(self) -> Roles:
        """Waits for a primary with two standbys, of which Patroni would promote one."""
        return await until("a primary with two standbys", self._roles)

    async def _roles(self) -> Roles | None:
        states = {
            m: (await self._http.get(f"http://127.0.0.1:{m.api_port}/patroni")).json() for m in self.members
        }
        for primary, state in states.items():
            streaming = {
                s["application_name"]: s for s in state.get("replication", ()) if s["state"] == "streaming"
            }
            standbys = [member for member in self.members if member.name in streaming]
            if len(standbys) == 2:
                standbys.sort(key=lambda member: streaming[member.name]["sync_state"] != "sync")
                chosen = await self._http.get(f"http://127.0.0.1:{standbys[0].api_port}/synchronous")
                return Roles(primary, standbys) if chosen.is_success or not self._replicated else None
        return None


def _unprivileged(home: Path) -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    user = next(user for name in ("postgres", "nobody") for user in pwd.getpwall() if user.pw_name == name)
    home.parent.chmod(0o711)
    os.chown(home, user.pw_uid, user.pw_gid)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
