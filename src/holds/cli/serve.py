"""`holds serve`."""

import asyncio
import logging.config
import resource
import socket
from contextlib import suppress
from errno import EACCES, EADDRINUSE

import click
import uvicorn

from holds import logs
from holds.api.http import LimitedHttp
from holds.db.migrations import check_schema
from holds.feed.keys import configured_key_file, read_signing_keys
from holds.jobs.feed import feed_process
from holds.metrics.workers import shared_between
from holds.processors import PROCESSORS
from holds.settings import Settings

DRAIN_S = 10
KEEP_ALIVE_S = 75  # Longer than load balancers keep theirs, so that we never close one that is being reused.

port_option = click.option(
    "--port", type=click.IntRange(1, 65535), default=8000, show_default=True, help="The port to listen on."
)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@port_option
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True, help="Processes to run.")
def serve(host: str, port: int, workers: int) -> None:
    """Serve the API and the webhooks, and run the background jobs."""
    settings = Settings()
    settings.check()
    for processor in PROCESSORS:
        processor(settings)  # Each checks its own settings.
    require_free(host, port)
    asyncio.run(check_schema(settings.database_url))
    logging.config.dictConfig(logs.configuration(settings))
    if key_file := configured_key_file(settings):
        read_signing_keys(key_file)
    else:
        logging.warning(
            "HOLDS_SIGNING_KEY_FILE is not set: the ledger is sealed, but checkpoints are unsigned."
        )
    with suppress(ValueError):  # The usual 1,024 open files would run out before any load was shed.
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with suppress(KeyboardInterrupt), shared_between(workers), feed_process():
        uvicorn.run(
            "holds.api.site:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            loop="uvloop",
            http=LimitedHttp,
            ws="none",
            lifespan="on",
            log_config=logs.configuration(settings),
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=DRAIN_S,
        )


def require_free(host: str, port: int) -> None:
    """Uvicorn would find out only after the service had started."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        advice = "choose another with --port" if error.errno in (EADDRINUSE, EACCES) else "check --host"
        raise click.ClickException(f"Cannot listen on port {port} of {host} ({reason}): {advice}.") from None
