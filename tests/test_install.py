"""The project installs with pip in each way that users install it, and runs away from the checkout."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from holds.db.private import find_postgres, postgres
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ("src", "migrations", "pyproject.toml", "README.md", "LICENSE", ".gitignore")


def run(*command, cwd, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HOLDS_", "GIT_", "PYTHONPATH"))}
    done = subprocess.run(command, cwd=cwd, env=inherited | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def files_in(package):
    paths = (Path(folder, name) for folder, _, names in os.walk(package, followlinks=True) for name in names)
    return {path.relative_to(package) for path in paths if path.suffix in (".py", ".sql", ".typed")}


@pytest.fixture
def checkout(tmp_path):
    """A copy of the sources as they are now, committed or not."""
    copy = tmp_path / "checkout"
    copy.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=shutil.ignore_patterns("*.pyc"))
        else:
            shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(params=["wheel", "sdist", "git"])
def requirement(request, checkout):
    """What the user gives to `pip install`."""
    if request.param != "git":
        run(sys.executable, "-m", "hatchling", "build", "--target", request.param, cwd=checkout)
        return next((checkout / "dist").iterdir())
    if not shutil.which("git"):
        pytest.skip("needs git")
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message=Everything"]):
        run("git", *arguments, cwd=checkout, GIT_CONFIG_GLOBAL=os.devnull)
    return f"git+{checkout.as_uri()}"


def test_installed_copy_is_whole_and_migrates(requirement, checkout, tmp_path):
    environment = tmp_path / "environment"
    python, site = (
        environment / "bin" / "python",
        Path(sysconfig.get_path("purelib", "venv", {"base": environment})),
    )
    venv.create(environment, symlinks=True)
    # Borrowing our libraries keeps the test off the network. Python does not read the .pth files of a
    # folder added in this way, so the editable copy of holds stays out of sight.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    offline = ("--no-index", "--no-build-isolation", "--no-cache-dir")
    run(
        python, "-m", "pip", "install", *offline, "--ignore-installed", "--no-deps", requirement, cwd=tmp_path
    )
    expected = files_in(checkout / "src" / "holds")
    shutil.rmtree(checkout)

    assert Path(run(python, "-c", "import holds; print(holds.__file__)", cwd=tmp_path)).is_relative_to(site)
    assert files_in(site / "holds") == expected
    assert list((site / "holds" / "migrations").glob("*.sql"))
    with postgres(tmp_path / "data", {"fsync": "off"}) as url:
        run(environment / "bin" / "holds", "migrate", cwd=tmp_path, HOLDS_DATABASE_URL=url)
        query = "SELECT count(*) FROM pg_tables WHERE tablename = 'ledger_entry'"
        assert run(find_postgres() / "psql", "-XAtc", query, url, cwd=tmp_path) == "1"


def test_every_imported_library_is_a_declared_dependency():
    """The development environment has more libraries than a user's, and would hide a missing one."""
    imported = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                imported.add(node.module.split(".")[0])
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    declared = {canonicalize_name(Requirement(line).name) for line in dependencies}
    provided = {
        module
        for module, distributions in packages_distributions().items()
        if declared & set(map(canonicalize_name, distributions))
    }
    assert imported - provided - sys.stdlib_module_names == {"holds"}
