"""`holds dev`: the service, with a private PostgreSQL and Redis of its own."""

import asyncio
import hmac
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from shlex import quote
from typing import NamedTuple

import click
import httpx

from holds.cli.serve import port_option, require_free
from holds.db import migrations, private
from holds.db.private.folder import write_secret
from holds.db.private.process import supervised
from holds.feed.keys import create_key
from holds.processors import PROCESSORS
from holds.settings import Settings

_LOGIN = "HOLDS_MARQETA_BASIC"


class Service(NamedTuple):
    url: str
    settings: Settings
    process: subprocess.Popen[bytes]

    def wait(self) -> None:
        if self.process.wait():
            raise click.ClickException("The service has stopped.")


@click.command()
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=".holds",
    show_default=True,
    help="The folder to keep the ledger in.",
)
@port_option
def dev(data: Path, port: int) -> None:
    """Serve a private ledger on loopback. Its data survives a restart."""
    with suppress(KeyboardInterrupt), private_service(data, port) as service:
        click.echo(f"URL      {service.url}\nAPI key  {service.settings.api_key}")
        click.echo(f"For other commands, run:  . {data / 'env'}\nCtrl-C stops it.")
        service.wait()


@contextmanager
def private_service(folder: Path, port: int, *, quiet: bool = False) -> Iterator[Service]:
    """Runs PostgreSQL, Redis and `holds serve` until the block ends. `folder`/env has their settings.

    If `quiet`, the service logs to a file in `folder`.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    require_free("127.0.0.1", port)
    with private.postgres(folder) as database_url, private.redis(folder) as redis_url:
        url = f"http://127.0.0.1:{port}"
        own = own_secrets(folder) | {
            "HOLDS_URL": url,
            "HOLDS_DATABASE_URL": database_url,
            "HOLDS_REDIS_URL": redis_url or "",
            "HOLDS_SIGNING_KEY_FILE": _signing_key(folder),
            "HOLDS_DURABILITY": "single-node",
            "HOLDS_PROCESSOR_MODE": "test",
        }
        settings = Settings(os.environ | own)
        settings.check()
        write_secret(
            folder / "env", "".join(f"export {name}={quote(value)}\n" for name, value in own.items())
        )
        asyncio.run(migrations.migrate(database_url))
        command = [sys.executable, "-m", "holds", "serve", "--port", str(port)]
        log = folder / "serve.log"
        with ExitStack() as stack:
            output = stack.enter_context(log.open("wb")) if quiet else None
            process = stack.enter_context(
                supervised(command, env=settings.variables, stdout=output, stderr=output)
            )
            while not _healthy(url):
                if process.poll() is not None:
                    raise click.ClickException(
                        f"The service did not start. {log.read_text() if quiet else ''}"
                    )
                time.sleep(0.05)
            yield Service(url, settings, process)


def own_secrets(folder: Path) -> dict[str, str]:
    """The API key and the processors' secrets: those in the environment, or else this folder's own."""
    seed = folder / "secret"
    if not seed.exists():
        write_secret(seed, secrets.token_hex(32))
    names = ["HOLDS_API_KEY", *(f"HOLDS_{processor.name.upper()}_SECRET" for processor in PROCESSORS)]
    # 48 hexadecimal digits are also Base64, and are within Marqeta's limit, so they suit every processor.
    own = {
        name: hmac.digest(seed.read_bytes(), name.encode(), "sha256").hex()[:48] for name in [*names, _LOGIN]
    }
    own[_LOGIN] = f"marqeta:{own[_LOGIN]}"
    return {name: os.environ.get(name) or value for name, value in own.items()}


def _signing_key(folder: Path) -> str:
    path = folder.absolute() / "signing-key.pem"
    if not path.exists():
        create_key(path)
    return str(path)


def _healthy(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False
