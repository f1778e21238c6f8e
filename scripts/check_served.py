"""Serves a new ledger with `holds dev`, and runs a checker against it as `CHECKER URL API_KEY`."""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from holds.db.private import SetupError, free_port
from holds.db.private.process import supervised, wait_until_ready

HOLDS = str(Path(sys.executable).with_name("holds"))


def healthy(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", trust_env=False).status_code == 200
    except httpx.TransportError:
        return False


def check(checker: str, folder: Path) -> int:
    port, key, log = free_port(), secrets.token_urlsafe(32), folder / "dev.log"
    url = f"http://127.0.0.1:{port}"
    command = [HOLDS, "dev", "--data", str(folder / "data"), "--port", str(port)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HOLDS_")}
    environment |= {"HOLDS_API_KEY": key, "HOLDS_POSTGRES_BIN": os.environ.get("HOLDS_POSTGRES_BIN", "")}
    with log.open("wb") as output, supervised(command, env=environment, stdout=output, stderr=output) as dev:
        try:
            wait_until_ready("holds dev", dev, lambda: healthy(url), log)
            subprocess.run([sys.executable, checker, url, key], check=True)
        except (SetupError, subprocess.CalledProcessError) as error:
            print(f"{error}\nThe service's log:\n{log.read_text()}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(check(sys.argv[1], Path(scratch)))
