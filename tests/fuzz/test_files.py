"""Damaged files of every kind: each is read or refused with a reason, and the ledger still verifies."""

import json
import re
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from click.testing import CliRunner
from holds.cli import main
from holds.feed.keys import create_key
from holds.reconciliation.formats import FileError, ReadOptions, read_file
from holds.settings import Settings, SettingsError

from tests.back_office.support import Books
from tests.fuzz.support import SCALE, SEED, assert_sound, mutated
from tests.support import eventually, expect, fresh
from tests.test_import import AS_OF, PROGRAMME

FILES = Path(__file__).parents[1] / "back_office" / "files"
OPTIONS = {
    "marqeta.csv": {"debit_sign": "positive"},
    "report.csv": {"debit_sign": "positive", "processor": "acme"},
}
NAMES = sorted(path.name for path in FILES.iterdir())


def readable(name, random, tries):
    """Damaged copies that the reader still takes."""
    clean = (FILES / name).read_bytes()
    for _ in range(tries):
        data = mutated(random, clean)
        with suppress(FileError):
            read_file(data, ReadOptions(**OPTIONS.get(name, {})))
            yield data


@pytest.mark.parametrize("name", NAMES)
def test_a_reader_takes_a_file_or_refuses_it(name):
    tries = 400 * SCALE
    assert 0 < len(list(readable(name, Random(SEED), tries))) < tries


def test_what_a_reader_takes_can_be_reconciled(service):
    random = Random(SEED)
    for name in NAMES:
        statuses = set()
        for data in readable(name, random, 40 * SCALE):
            options = OPTIONS.get(name, {}) | {"accept_gap": True}
            if name.startswith(("bank", "statement")):  # An account of its own has no earlier statement.
                books = Books(service)
                data = data.replace(b"DE89370400440532013000", books.iban.encode())
                options["account"] = books.bank
            response = service.post("/v1/statements", content=data, params=options)
            assert response.status_code < 500, (data, response.text)
            statuses.add(response.status_code)
        assert 201 in statuses, name
    assert_sound(service)


def test_an_import_takes_its_files_or_refuses_them(service, tmp_path):
    random, statuses = Random(SEED), set()
    programme = PROGRAMME | {"balances": "account,balance,currency\nprocessor:@x:USD,-10.00,USD\n"}
    for kind in list(programme) * 6 * SCALE:
        prefix, arguments = fresh("p"), ["import", "--as-of", AS_OF]
        for each, text in programme.items():
            data = mutated(random, text.encode()) if each == kind else text.encode()
            (tmp_path / each).write_bytes(data.replace(b"@", prefix.encode()))
            arguments += [f"--{each}", str(tmp_path / each)]
        result = CliRunner().invoke(main, arguments, env=service.variables, catch_exceptions=False)
        assert result.exit_code == 0 or re.search("Nothing was imported", result.output), result.output
        statuses.add(result.exit_code)
    assert statuses == {0, 1}
    assert_sound(service)


def test_a_damaged_proof_checkpoint_or_key_is_refused_without_a_traceback(serve, tmp_path):
    create_key(key := tmp_path / "key.pem")
    api, random, damaged = serve(SIGNING_KEY_FILE=str(key)), Random(SEED), tmp_path / "damaged"
    [deposit] = api.all(f"/v1/accounts/{api.account(100)}/entries")
    proof = eventually(lambda: expect(api.get(f"/v1/transactions/{deposit['transaction']}/proof"), 200))
    for arguments, clean, tries in (
        (["verify-proof"], json.dumps(proof).encode(), 200),
        (["verify", "--checkpoint"], json.dumps(proof["checkpoint"]).encode(), 30),
        (["signing-key", "public"], key.read_bytes(), 50),
    ):
        statuses = []
        for data in (clean, *(mutated(random, clean) for _ in range(tries * SCALE))):
            damaged.write_bytes(data)
            command = [*arguments, str(damaged)]
            result = CliRunner().invoke(main, command, env=api.variables, catch_exceptions=False)
            statuses.append(result.exit_code)
        assert statuses[0] == 0 and set(statuses) == {0, 1}, arguments


def test_damaged_network_rules_are_read_or_refused(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "network-rules.md").read_text()
    clean, random, read = re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1].encode(), Random(SEED), []
    for _ in range(tries := 300 * SCALE):
        (tmp_path / "rules").write_bytes(mutated(random, clean))
        with suppress(SettingsError):
            read.append(Settings({"HOLDS_NETWORK_RULES": str(tmp_path / "rules")}).network_rules)
    assert 0 < len(read) < tries
