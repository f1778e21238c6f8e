"""Rewrites the lock file from pyproject.toml, keeping the versions that are already pinned."""

import json
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from environment import LOCK, ROOT, create, pip

HEADER = """\
# The exact versions that ./run installs, on Python 3.12. After changing the dependencies in
# pyproject.toml, regenerate this file with:
#
#     ./run lock
#
# That keeps the pins below. To move one, edit or delete its line first.
"""


def resolve() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["dev"]
    pinned = ["--constraint", str(LOCK)] if LOCK.exists() else []
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        python = create(Path(folder) / "venv")
        pip(
            python,
            "install",
            "--quiet",
            "--dry-run",
            "--ignore-installed",
            "--report",
            report,
            *pinned,
            *wanted,
        )
        chosen = [item["metadata"] for item in json.loads(report.read_bytes())["install"]]
    versions = {re.sub(r"[-_.]+", "-", item["name"]).lower(): item["version"] for item in chosen}
    return [f"{name}=={versions[name]}\n" for name in sorted(versions)]


if __name__ == "__main__":
    try:
        pins = resolve()
    except subprocess.CalledProcessError:
        sys.exit(f"The dependencies did not resolve. If a pin is in the way, delete it from {LOCK.name}.")
    LOCK.write_text(HEADER + "".join(pins))
    print(f"Wrote {len(pins)} pins to {LOCK.name}.")
