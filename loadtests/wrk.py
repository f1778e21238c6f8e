"""Sends one load with wrk, and refuses a run in which anything went wrong."""

import json
import os
import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path

from loadtests.scenarios import Load

SCRIPT = Path(__file__).with_name("requests.lua")


class BenchmarkError(Exception):
    """The run is void."""


@dataclass(frozen=True)
class Sample:
    commands: int
    per_second: float
    median_ms: float
    p99_ms: float


def send(load: Load, url: str, api_key: str, source: str, seconds: int) -> Sample:
    """`source` is the prefix of the cards' tokens or, for recorded requests, their file."""
    options = ["--threads=1", f"--connections={load.connections}", f"--duration={seconds}s", "--timeout=10s"]
    arguments = [load.request, source, load.cards, load.commands, secrets.randbits(48)]
    run = subprocess.run(
        ["wrk", *options, f"--script={SCRIPT}", url, "--", *map(str, arguments)],
        env=os.environ | {"HOLDS_API_KEY": api_key},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if run.returncode != 0:
        raise BenchmarkError(f"wrk failed: {run.stderr.strip()}")
    counts = json.loads(run.stdout.splitlines()[-1])
    if counts["unexpected"]:
        raise BenchmarkError(f"{counts['unexpected']} unexpected answers. The first: {run.stderr.strip()}")
    if counts["broken"] or not counts["requests"]:
        raise BenchmarkError(
            f"{counts['requests']} answers, and {counts['broken']} time-outs or socket errors."
        )
    commands = counts["requests"] * load.commands
    return Sample(
        commands=commands,
        per_second=commands * 1e6 / counts["duration_us"],
        median_ms=counts["median_us"] / 1e3,
        p99_ms=counts["p99_us"] / 1e3,
    )
