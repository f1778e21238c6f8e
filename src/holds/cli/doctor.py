"""`holds doctor`."""

import asyncio
import logging

import click

from holds.cli.common import json_option, report
from holds.doctor import examine
from holds.doctor.findings import Finding
from holds.settings import Settings

_MARKS = {"ok": ("ok", "green"), "warning": ("warning", "yellow"), "failure": ("FAILED", "red")}


@click.command()
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@json_option
def doctor(strict: bool, as_json: bool) -> None:
    """Check a deployment, and say what to do about each finding. Exits with 1 if a check fails.

    Run it with the service's own settings, on one of its machines. It changes nothing.
    """
    logging.getLogger("holds").addHandler(logging.NullHandler())  # The findings say it better.
    findings = asyncio.run(examine(Settings()))
    healthy = not any(each.level == "failure" or (strict and each.level == "warning") for each in findings)
    report({"ok": healthy, "findings": findings}, "\n".join(map(_describe, findings)), as_json)
    raise SystemExit(0 if healthy else 1)


def _describe(finding: Finding) -> str:
    mark, colour = _MARKS[finding.level]
    line = f"{click.style(f'{mark:8}', colour)} {finding.check:12} {finding.detail}"
    return f"{line}\n{'':21} {click.style(finding.advice, bold=True)}" if finding.advice else line
