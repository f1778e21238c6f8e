"""`holds demo`."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import httpx
from rich.console import Console

from holds.cli.dev import private_service
from holds.db.private import free_port
from holds.demo import ACTS
from holds.demo.stage import WIDTH_MAX, DemoError, Stage

PAUSE_S = 0.25


@click.command()
@click.option("--exit", "stop", is_flag=True, help="Stop at the end, instead of leaving the console up.")
@click.option("--port", type=click.IntRange(1, 65535), help="The port to serve on.  [default: any free one]")
def demo(stop: bool, port: int | None) -> None:
    """Watch a day of card traffic go through a new, temporary ledger."""
    console = Console(highlight=False, markup=False)
    console.width = min(console.width, WIDTH_MAX)
    console.print("Starting PostgreSQL and the service, in a temporary folder.", style="dim")
    with (
        suppress(KeyboardInterrupt),
        TemporaryDirectory(prefix="holds-demo-") as folder,
        private_service(Path(folder), port or free_port(), quiet=True) as service,
    ):
        key = service.settings.api_key
        headers = {"Authorization": f"Bearer {key}"}
        with httpx.Client(base_url=service.url, headers=headers, timeout=60, trust_env=False) as client:
            pause_s = PAUSE_S if console.is_terminal and not stop else 0
            stage = Stage(client, service.settings, Path(folder), console, pause_s)
            try:
                for act in ACTS:
                    act(stage)
            except (DemoError, httpx.HTTPError) as error:
                raise click.ClickException(f"The demo went wrong. {error}") from None
        if not stop:
            click.echo(f"\nConsole  {service.url}/console\nAPI key  {key}")
            click.echo(f"For other commands, run:  . {folder}/env\nCtrl-C stops it, and removes this ledger.")
            service.wait()
