"""The benchmark's command line: `./run bench`."""

import os
import platform

import click
import msgspec
from rich.console import Console

from loadtests import database, report, runner
from loadtests.scenarios import SCENARIOS
from loadtests.stack import POSITIVE, ledger


def parse_settings(_context: click.Context, _option: click.Parameter, pairs: list[str]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--seconds", type=POSITIVE, default=10, help="The length of each run.")
@click.option("--rounds", type=POSITIVE, default=3, help="Runs of each scenario; the median is reported.")
@click.option("--textbook/--no-textbook", default=True, help="Measure the textbook design too.")
@click.option(
    "--pool",
    "pool_sizes",
    type=POSITIVE,
    multiple=True,
    default=(2, 4, 8, 16, 32),
    help="A pool size to try for the textbook design. Give just one to skip the sweep.",
)
@click.option(
    "--set", "settings", multiple=True, callback=parse_settings, help="A PostgreSQL setting, as NAME=VALUE."
)
@click.option("--standby", is_flag=True, help="Give PostgreSQL a synchronous standby, for both designs.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every round.")
def main(
    names: tuple[str, ...],
    seconds: int,
    rounds: int,
    textbook: bool,
    pool_sizes: tuple[int, ...],
    settings: dict[str, str],
    standby: bool,
    as_json: bool,
) -> None:
    """Measure holds beside the textbook design on a private PostgreSQL: the named scenarios, or all."""
    scenarios = {name: SCENARIOS[name] for name in names or SCENARIOS}
    sizes = sorted(set(pool_sizes)) if textbook else []
    with ledger(settings, standby=standby) as holds:
        version = database.value(holds.database_url, "SHOW server_version").split()[0]
        sides = runner.run(scenarios, holds, seconds=seconds, rounds=rounds, pool_sizes=sizes)

    results = {name: report.summarise(scenarios[name], sides[name]) for name in scenarios}
    machine = (
        f"{os.cpu_count()} {platform.machine()} cores, PostgreSQL {version}{' with a standby' * standby}"
    )
    if as_json:
        method = {"machine": machine, "settings": settings, "seconds": seconds, "rounds": rounds}
        click.echo(msgspec.json.format(msgspec.json.encode(method | {"scenarios": results})))
    else:
        caption = f"Median of {rounds} x {seconds} s; {machine}; holds verify passed."
        Console(width=100).print(report.table(results, caption))


if __name__ == "__main__":
    main(prog_name="./run bench")
