"""Makes .venv from the lock file, unless it is already up to date. Needs only the standard library."""

import fcntl
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import packages

ROOT = Path(__file__).resolve().parent.parent
LOCK = ROOT / "requirements.lock"
VENV = ROOT / ".venv"
STAMP = VENV / "made-from"


def create(folder: Path) -> Path:
    """Make an empty virtual environment, and return its Python."""
    # Debian and Ubuntu ship this part of Python separately.
    if importlib.util.find_spec("ensurepip") is None and shutil.which("apt-get"):
        packages.install("venv")
    subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True, stdout=sys.stderr)
    return folder / "bin" / "python"


def pip(python: Path, *arguments: str | Path) -> None:
    command: list[str | Path] = [python, "-m", "pip", "--disable-pip-version-check", *arguments]
    subprocess.run(command, check=True, stdout=sys.stderr)


def fingerprint() -> str:
    """Changes with anything that is built into the environment, which includes its own path."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return hashlib.sha256(repr((LOCK.read_text(), project, ROOT)).encode()).hexdigest()


def main() -> None:
    # Commands started together take turns, so that none clears what another is filling.
    fcntl.flock(os.open(ROOT, os.O_RDONLY), fcntl.LOCK_EX)
    wanted = fingerprint()
    if (VENV / "bin" / "python").exists() and STAMP.exists() and STAMP.read_text() == wanted:
        return
    print(f"Making {VENV} from {LOCK.name}.", file=sys.stderr)
    python = create(VENV)
    pip(python, "install", "--quiet", "--no-deps", "--no-compile", "--requirement", LOCK)
    try:
        # With no index to turn to, this fails if the lock lacks anything that the project asks for.
        pip(python, "install", "--quiet", "--no-index", "--no-build-isolation", "--editable", f"{ROOT}[dev]")
    except subprocess.CalledProcessError:
        sys.exit("The project did not install. If its dependencies have changed, run ./run lock.")
    STAMP.write_text(wanted)


if __name__ == "__main__":
    try:
        main()
    except packages.InstallError as error:
        sys.exit(str(error))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Could not make {VENV}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
