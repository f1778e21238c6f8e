"""`./run load`."""

import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import httpx
import msgspec
from holds.cli.dev import private_service
from holds.db.private import SetupError, free_port
from holds.db.private.process import supervised
from holds.settings import Settings, SettingsError
from holds.simulator import PAYMENTS

from loadtests.contention import report
from loadtests.contention.books import Books, check
from loadtests.contention.scenarios import SCENARIOS, Cast, LoadError, Scenario, seed

LOCUST = [sys.executable, "-m", "locust", "--locustfile", str(Path(__file__).with_name("locustfile.py"))]
STOP_WITHIN_S = 50  # For users to finish the payment that they are making.
FAULTS_SHOWN = 10
SHORT = {"seconds": 1.0, "users": 12, "cards": 40}


class Options(msgspec.Struct):
    seconds: float
    users: int
    cards: int
    workers: int
    remote_workers: int
    listen: str
    verify: bool
    out: Path


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)), metavar="[SCENARIO]...")
@click.option("--seconds", type=click.FloatRange(0.1), default=15.0, help="How long each scenario runs.")
@click.option("--users", type=click.IntRange(3), default=64, help="Clients at once.")
@click.option("--cards", type=click.IntRange(1), default=2_000, help="Cards, where a scenario has many.")
@click.option("--short", is_flag=True, help="A second of each, two at a time: correctness only.")
@click.option("--url", help="A deployment to test, with its HOLDS_* settings in the environment.")
@click.option("--verify/--no-verify", default=True, help="Run `holds verify`, which needs the database.")
@click.option("--workers", type=click.IntRange(0), default=0, help="Locust workers to start on this machine.")
@click.option("--remote-workers", type=click.IntRange(0), default=0, help="Workers to wait for instead.")
@click.option("--listen", default="127.0.0.1:5557", metavar="HOST:PORT", help="Where to wait for them.")
@click.option("--join", metavar="HOST:PORT", help="Be such a worker.")
@click.option("--out", type=click.Path(path_type=Path), default="load-report", help="Where the report goes.")
def main(names: tuple[str, ...], url: str | None, join: str | None, short: bool, **given: Any) -> None:
    """Run contention scenarios with Locust, and check the money after each. By default, all of them:

    day, hot-account, hot-merchant, last-dollar, duplicates, races, transfers, webhooks, settlement
    """
    options = Options(**given | (SHORT if short else {}))
    if join:
        host, _, port = join.rpartition(":")
        raise SystemExit(subprocess.call([*LOCUST, "--worker", "--master-host", host, "--master-port", port]))
    if options.remote_workers and (len(names) != 1 or options.workers or not url):
        raise click.UsageError("--remote-workers needs --url and one scenario, and no --workers.")
    # A settlement run pays every merchant of the ledger, so on a deployment it has to be asked for.
    names = names or tuple(name for name, scenario in SCENARIOS.items() if not (url and scenario.settles))
    options.out.mkdir(parents=True, exist_ok=True)
    try:
        with ExitStack() as stack:
            folder, settings = Path(stack.enter_context(TemporaryDirectory(prefix="holds-load-"))), Settings()
            if not url:
                url, settings, _ = stack.enter_context(private_service(folder, free_port(), quiet=True))
            if not settings.text("API_KEY") or (options.verify and not settings.text("DATABASE_URL")):
                raise LoadError("Set HOLDS_API_KEY, and also HOLDS_DATABASE_URL unless you pass --no-verify.")
            run = partial(_run, url=url, settings=settings, options=options, folder=folder)
            if short:
                results = list(stack.enter_context(ThreadPoolExecutor(2)).map(run, names))
            else:
                results = list(map(run, names))
    except (LoadError, SetupError, SettingsError, httpx.HTTPError) as error:
        raise click.ClickException(str(error)) from None
    conditions = f"{options.users} users, {options.seconds:g} seconds each."
    click.echo(f"The report is in {report.write(options.out, conditions, results)}")
    raise SystemExit(any(result.faults for result in results))


def _run(name: str, url: str, settings: Settings, options: Options, folder: Path) -> report.Result:
    scenario = SCENARIOS[name]
    cast = Cast(f"load_{secrets.token_hex(4)}", scenario.accounts or options.cards, scenario.merchants)
    headers = {"Authorization": f"Bearer {settings.text('API_KEY')}"}
    with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
        seed(client, scenario, cast)
        books = _swarm(scenario, cast, url, settings, options, folder / name)
        faults = check(client, scenario, cast, books)
    if options.verify:
        command = [sys.executable, "-m", "holds", "verify"]
        verdict = subprocess.run(command, env=settings.variables, capture_output=True, text=True)
        if verdict.returncode:
            faults.append(f"holds verify: {(verdict.stdout + verdict.stderr).strip()}")
    figures = msgspec.json.decode((folder / f"{name}.figures").read_bytes(), type=list[int])
    verdict_line = f"{name:13} {books.answers:9,} answers  {'WRONG' if faults else 'right to the cent'}"
    click.echo("\n  ".join([verdict_line, *faults[:FAULTS_SHOWN]]))
    return report.Result(name, scenario.title, figures, faults)


def _swarm(
    scenario: Scenario, cast: Cast, url: str, settings: Settings, options: Options, stem: Path
) -> Books:
    books, log = stem.with_suffix(".json"), stem.with_suffix(".log")
    processors = [name for name in PAYMENTS if settings.texts(f"{name.upper()}_SECRET")]
    if "Processor" in scenario.users and not processors:
        raise LoadError("For webhooks, set a HOLDS_<PROCESSOR>_SECRET as the service has it.")
    arguments = {
        "host": url,
        "users": options.users,
        "spawn-rate": options.users * 100,
        "stop-timeout": STOP_WITHIN_S,
        "html": options.out / f"{stem.name}.html",
        "figures": stem.with_suffix(".figures"),
        "exit-code-on-error": 0,  # A 503 that is retried is no fault. The books decide.
        "seconds": options.seconds,
        "cast": msgspec.json.encode(cast).decode(),
        "processors": ",".join(processors),
        "books": books,
    }
    flags = ["--headless", "--only-summary"]
    if options.workers:
        port = free_port()
        arguments |= {"processes": options.workers, "master-port": port}
        arguments |= {"master-bind-host": "127.0.0.1", "master-bind-port": port}
    elif options.remote_workers:
        host, _, listen_port = options.listen.rpartition(":")
        arguments |= {"expect-workers": options.remote_workers, "master-bind-host": host}
        arguments |= {"master-bind-port": listen_port}
        flags.append("--master")
        click.echo(f"Waiting on {options.listen}. On each worker: ./run load --join HOST:{listen_port}")
    command = [*LOCUST, *flags, *(f"--{name}={value}" for name, value in arguments.items()), *scenario.users]
    variables = {**settings.variables, "PYTHONPATH": os.fspath(Path(__file__).parents[2])}
    with log.open("wb") as output, supervised(command, env=variables, stdout=output, stderr=output) as locust:
        locust.wait()
    if not books.exists():
        raise LoadError(f"Locust did not finish:\n{log.read_text()[-3_000:]}")
    return msgspec.json.decode(books.read_bytes(), type=Books)


if __name__ == "__main__":
    main(prog_name="./run load")
