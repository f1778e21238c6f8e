"""Makes sure that the named programs are on this machine, installing those that are not."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable

import packages
from holds.db.private import SetupError, find_postgres, find_redis


def has_postgres() -> bool:
    try:
        find_postgres()
    except SetupError:
        if os.environ.get("HOLDS_POSTGRES_BIN"):
            raise  # Installing another copy would not help.
        return False
    return True


def has_compose() -> bool:
    script = "docker compose version || docker-compose version"
    return subprocess.run(["sh", "-c", script], capture_output=True).returncode == 0


PRESENT: dict[str, Callable[[], object]] = {
    "postgres": has_postgres,
    "redis": find_redis,
    "chromium": lambda: shutil.which("chromium") or shutil.which("chromium-browser"),
    "prometheus": lambda: shutil.which("promtool"),
    "wrk": lambda: shutil.which("wrk"),
    "patroni": lambda: shutil.which("patroni"),
    "etcd": lambda: shutil.which("etcd"),
    "docker-compose": has_compose,
}


def ensure(program: str) -> None:
    if PRESENT[program]():
        return
    packages.install(program)
    if not PRESENT[program]():
        title = packages.TITLES[program]
        raise packages.InstallError(f"The system's package did not provide {title}: install it by hand.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("required", nargs="*")
    parser.add_argument("--optional", nargs="*", default=[])
    arguments = parser.parse_args()
    for program in arguments.required:
        ensure(program)
    for program in arguments.optional:
        try:
            ensure(program)
        except packages.InstallError as error:
            print(f"{error} Going on without it.", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (packages.InstallError, SetupError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
