"""Runs PostgreSQL's programs on a data directory, as a user whom PostgreSQL accepts."""

import os
import pwd
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from holds.db.private.errors import SetupError
from holds.db.private.process import failure, supervised

OWN_DESCRIPTORS = Path("/proc/self/fd")


@dataclass(frozen=True)
class Cluster:
    """A data directory, with what is needed to run programs on it."""

    programs: Path
    data: Path
    log: Path
    lock: int

    @contextmanager
    def start(self, program: str, *arguments: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Keep a program running for the length of the block, with PGDATA set and its output logged."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        environment |= {"LC_ALL": "C", "PGDATA": str(self.data)}
        data = os.open(self.data, os.O_RDONLY)
        try:
            if os.geteuid() == 0:
                user = _unprivileged_owner(self.data)
                options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
                # That user may not pass through the folders above (such as /root). A descriptor leads
                # straight to the data, and nobody's permissions have to be loosened.
                environment["PGDATA"] = str(OWN_DESCRIPTORS / str(data))
            with (
                self.log.open("ab") as log,
                supervised(
                    [self.programs / program, *arguments],
                    cwd="/",
                    env=environment,
                    stdout=log,
                    stderr=log,
                    pass_fds=(self.lock, data),
                    **options,
                ) as process,
            ):
                yield process
        finally:
            os.close(data)

    def run(self, program: str, *arguments: str, script: str = "") -> None:
        """Run a program to its end, with `script` as its input."""
        with self.start(program, *arguments, stdin=subprocess.PIPE) as process:
            process.communicate(script.encode())
        if process.returncode != 0:
            raise failure(f"PostgreSQL's {program} failed", self.log)


def _unprivileged_owner(data: Path) -> pwd.struct_passwd:
    """The owner of the data. PostgreSQL refuses root, so what root owns is first handed over."""
    if not OWN_DESCRIPTORS.is_dir():
        raise SetupError("PostgreSQL cannot be started by root on this system: run this as an ordinary user.")
    with suppress(KeyError):
        owner = pwd.getpwuid(data.stat().st_uid)
        if owner.pw_uid != 0:
            return owner
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            owner = pwd.getpwnam(name)
            for path in (*data.rglob("*"), data):
                os.chown(path, owner.pw_uid, owner.pw_gid, follow_symlinks=False)
            return owner
    raise SetupError("PostgreSQL refuses to run as root: add a user named postgres, or run as another user.")
