"""`./run faults`."""

import secrets
import shutil
import signal
import tempfile
from pathlib import Path
from statistics import median

import click
import msgspec
import uvloop

from loadtests.faults.injuries import FAILOVERS, INJURIES
from loadtests.faults.processes import HarnessError
from loadtests.faults.run import Plan, Report, run

TARGET_S = 15  # From losing the primary until writes are taken again.


@click.command()
@click.option(
    "--seed", type=int, help="Fixes the faults, their order and the clients' choices.  [default: random]"
)
@click.option(
    "--rounds", type=click.IntRange(1), default=1, show_default=True, help="Times to inject each fault."
)
@click.option(
    "--fault", "faults", type=click.Choice(list(INJURIES)), multiple=True, help="Only these faults."
)
@click.option("--clients", type=click.IntRange(4), default=16, show_default=True)
@click.option(
    "--pause", type=click.FloatRange(0), default=0.05, show_default=True, help="Seconds between lifecycles."
)
@click.option("--asynchronous", is_flag=True, help="Replicate asynchronously, to see the checks fail.")
@click.option("--keep-logs", is_flag=True, help="Keep the programs' logs even if the run passes.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def main(
    seed: int | None,
    rounds: int,
    faults: tuple[str, ...],
    clients: int,
    pause: float,
    asynchronous: bool,
    keep_logs: bool,
    as_json: bool,
) -> None:
    """Break a running system, and check that nothing is lost. Exits with 1 if a check fails."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    seed = secrets.randbelow(10**6) if seed is None else seed
    plan = Plan(seed, list(faults or INJURIES), rounds, clients, pause, not asynchronous)
    folder, keep = Path(tempfile.mkdtemp(prefix="holds-faults-")), True
    click.echo(f"Seed {seed}. Logs are in {folder}, and stay there if the run fails.", err=True)
    try:
        report = uvloop.run(run(plan, folder))
        keep = keep_logs or (not report.passed and plan.replicated)
    except* HarnessError as group:
        raise click.ClickException(str(group.exceptions[0])) from None
    finally:
        for path in [each for each in folder.iterdir() if each.is_dir()] if keep else [folder]:
            shutil.rmtree(path, ignore_errors=True)
    click.echo(msgspec.json.encode(report) if as_json else _describe(report))
    raise SystemExit(0 if report.passed else 1)


def _describe(report: Report) -> str:
    retries = ", ".join(f"{times:,} {cause}" for cause, times in report.retries.items())
    lines = [
        f"Commands acknowledged  {report.commands:,} ({report.declined:,} of them declined)",
        f"Requests retried       {report.retries.total():,} ({retries})",
        f"Faults                 {sum(map(len, report.recovery_s.values()))}",
        "",
        "Seconds until all accounts took writes: times  median  longest",
        *(
            f"  {name:38}{len(times):5}{median(times):8.1f}{max(times):9.1f}"
            for name, times in sorted(report.recovery_s.items())
        ),
        "",
    ]
    if failovers := [each for name in FAILOVERS for each in report.recovery_s.get(name, ())]:
        in_time = sum(each <= TARGET_S for each in failovers)
        lines.append(f"Failovers within {TARGET_S} s  {in_time} of {len(failovers)}")
    for name, found in msgspec.structs.asdict(report.findings).items():
        title = "Failures of verify" if name == "verify" else name.replace("_", " ").capitalize()
        lines.append(f"{title:23}{len(found):,}" + (f", such as {found[0]}" if found else ""))
    return "\n".join([*lines, "", "PASSED" if report.passed else "FAILED"])


main(prog_name="./run faults")
