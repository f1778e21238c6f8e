"""What every command has in common, and that the manual leaves out no command and no setting."""

import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from holds.cli import COMMANDS, main
from holds.cli.output import table
from holds.doctor.configuration import KNOWN, examine
from holds.processors import PROCESSORS
from holds.settings import Settings

from tests.support import environment, run_holds

ROOT = Path(__file__).parents[1]
ENTRIES = {name: entry for section in COMMANDS.values() for name, entry in section.items()}
# These run until they are stopped, or print a file.
REPORT_NOTHING = {"demo", "dev", "serve", "export", "checkpoint", "signing-key public"}


def leaves(name):
    command = ENTRIES[name].load(name)
    inner = getattr(command, "commands", None)
    return {f"{name} {word}": each for word, each in inner.items()} if inner else {name: command}


def test_help_imports_no_command():
    script = "import sys, holds.cli; holds.cli.main(['--help'], standalone_mode=False); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    modules = set(output.splitlines()[-1].split())
    assert {name for name in modules if name.startswith("holds.")} == {"holds.cli", "holds.cli.group"}
    assert not modules & {"asyncpg", "litestar", "msgspec", "rich"}


@pytest.mark.parametrize("name", ENTRIES)
def test_each_command_has_help_with_examples_that_parse(name):
    assert f"| `holds {name}` |" in (ROOT / "docs" / "command-line.md").read_text()
    for path, command in leaves(name).items():
        text = CliRunner().invoke(main, [*path.split(), "--help"]).output
        examples = re.findall(rf"^ +holds {path}\b([^>|\n]*)", text.partition("Examples:")[2], re.MULTILINE)
        assert examples, path
        for example in examples:
            assert not command.make_parser(click.Context(command)).parse_args(shlex.split(example))[1]
        options = [each for each in command.params if isinstance(each, click.Option)]
        assert [option.name for option in options if not option.help] == [], path
        assert "--json" in text or path in REPORT_NOTHING


def test_an_error_is_one_line_that_says_what_to_do(tmp_path):
    done = run_holds(environment(f"postgresql:///x?host={tmp_path}"), "verify")
    assert done.returncode == 1 and re.fullmatch(r"Error: Cannot connect .*`holds doctor`.*\n", done.stderr)
    assert "Did you mean `verify`?" in CliRunner().invoke(main, ["verfy"]).output


def test_serve_names_a_port_that_is_taken_before_it_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = ["serve", "--port", str(taken.getsockname()[1])]
        result = CliRunner().invoke(main, arguments, env=environment(f"postgresql:///x?host={tmp_path}"))
    assert re.fullmatch(r"Error: Cannot listen on port \d+ .* choose another with --port.\n", result.output)


def test_a_table_aligns_numbers_and_keeps_text_as_text():
    assert (
        table(("Name", "Sum"), [("a\x1b[2J", 1200), ("b", 5)]) == "Name     Sum\na [2J  1,200\nb          5"
    )


def test_the_manual_and_the_doctor_know_every_setting():
    class Recording(dict):
        def get(self, name, default=None):
            used.add(name)
            return default

    used = set()
    list(examine(Settings(Recording())))
    for path in (ROOT / "src").rglob("*.py"):
        pattern = (
            r'settings\.(?:text|texts|choice)\("([A-Z_]+)"|(?:environ\W+(?:get\()?|envvar=)"HOLDS_([A-Z_]+)"'
        )
        used |= {f"HOLDS_{''.join(found)}" for found in re.findall(pattern, path.read_text())}
    rows = re.findall(r"^\| `(HOLDS_\S+)` \|", (ROOT / "docs" / "settings.md").read_text(), re.MULTILINE)
    documented = {row.replace("<PROCESSOR>", each.name.upper()) for row in rows for each in PROCESSORS}
    assert used == documented == KNOWN
