"""A private Redis server: on loopback, behind a password that only the folder's owner can read."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from holds.db.private.folder import claimed, write_secret
from holds.db.private.process import free_port, supervised, wait_until_ready
from holds.db.private.programs import find_redis


@contextmanager
def redis(folder: Path) -> Iterator[str | None]:
    """Run Redis in `folder`/redis and yield its URL, or None if Redis is not installed.

    It starts empty each time: it holds only what can be rebuilt from PostgreSQL.
    """
    program = find_redis()
    if program is None:
        yield None
        return
    home = folder.absolute() / "redis"
    log, configuration = home / "server.log", home / "redis.conf"
    with claimed(home) as lock, log.open("wb") as output:
        port, password = free_port(), secrets.token_hex(24)
        # In a file, because every user can read a command line.
        write_secret(configuration, f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n')
        with supervised(
            [program, configuration], cwd=home, stdout=output, stderr=output, pass_fds=(lock,)
        ) as server:
            wait_until_ready("Redis", server, lambda: b"ready to accept" in log.read_bytes().lower(), log)
            yield f"redis://:{password}@127.0.0.1:{port}/0"
