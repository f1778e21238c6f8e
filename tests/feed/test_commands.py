"""Proofs, checkpoints, keys, export and restore, through `holds serve` and the command line."""

import csv
import io
import json
import subprocess
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from hashlib import sha256

import msgspec
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from holds.db import private
from holds.feed import encoding
from holds.feed.checkpoints import Checkpoint
from holds.feed.files import read_json
from holds.feed.keys import create_key, read_keys
from holds.feed.proofs import Proof, prove
from holds.feed.sealer import Sealer
from holds.settings import SettingsError

from tests.feed.support import catch_up, deposit_many, do, fill
from tests.support import environment, eventually, expect, run_holds, serving


def output(result, status=0):
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def deposit(api, account):
    return expect(api.do("/v1/deposits", account=account, amount=7, currency="USD"), 201)["id"]


def test_the_encoding_is_the_documented_one():
    second, later = datetime(2024, 7, 1, tzinfo=UTC), datetime(2024, 7, 1, 0, 0, 0, 5, tzinfo=UTC)
    record = (1, 300, 100000, (second, later, None, "é"), [(-200, True, [1])], None)
    assert encoding.encode(record).hex(" ") == (
        "96 01 cd 01 2c ce 00 01 86 a0 94 d6 ff 66 81 f1 80 d7 ff 00 00 4e 20 66 81 f1 80 c0 a2 c3 a9"
        " 91 93 d1 ff 38 c3 91 01 c0"
    )


async def test_every_record_has_a_proof_that_no_change_survives(node, tmp_path):
    create_key(key := tmp_path / "key.pem")
    await fill(node)
    await catch_up(node, Sealer(key, replicated=False))
    trusted = read_keys(key).public
    async with node.pool.acquire() as connection:
        ids = await connection.fetch(
            "SELECT id FROM ledger_transaction UNION SELECT id FROM reservation ORDER BY 1"
        )
    for position, (id,) in enumerate(ids):
        text = msgspec.json.encode(await prove(node.pool, id, False))
        proof = msgspec.json.decode(text, type=Proof)
        assert (proof.position, proof.objection(trusted)) == (position, None)

    assert "not among the trusted" in proof.objection([bytes(32)])
    replace = msgspec.structs.replace
    for change in (
        {"transaction": "1"},
        {"position": 0},
        {"leaf": proof.leaf + b"\0"},
        {"path": proof.path[::-1]},
        {"record": proof.record | {"entries": []}},
        {"checkpoint": replace(proof.checkpoint, ledger="other")},
        {"checkpoint": replace(proof.checkpoint, signature=None)},
    ):
        assert replace(proof, **change).objection(trusted), change


def test_proofs_and_checkpoints_outlive_a_rotation(serve, tmp_path):
    key, public, proof_file, kept = (
        tmp_path / name for name in ("key.pem", "public.pem", "proof.json", "kept.json")
    )
    offline = environment("")
    public.write_text(output(run_holds(offline, "signing-key", "create", key)))
    assert key.stat().st_mode & 0o777 == 0o600
    api = serve(SIGNING_KEY_FILE=str(key))
    account = api.account(100)
    proof = expect(api.get(f"/v1/transactions/{deposit(api, account)}/proof"), 200, position=1)
    expect(api.get("/v1/transactions/1/proof"), 404)
    proof_file.write_text(json.dumps(proof, indent=2, sort_keys=True), encoding="utf-8-sig", newline="\r\n")
    assert "is at position 1" in output(
        run_holds(offline, "verify-proof", proof_file, "--public-key", public)
    )
    kept.write_text(output(api.run("checkpoint")))

    # As an outsider would, from the manual alone.
    signed = proof["checkpoint"]
    leaf = sha256(b"\0" + b64decode(proof["leaf"])).digest()
    assert b64encode(sha256(b"\1" + b64decode(proof["path"][0]) + leaf).digest()).decode() == signed["root"]
    time = datetime.fromisoformat(signed["sealed_at"]).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    message = f"holds checkpoint v1\n{signed['ledger']}\n2\n{signed['root']}\n{time}\n"
    load_pem_public_key(public.read_bytes()).verify(b64decode(signed["signature"]), message.encode())

    new, old = json.loads(output(api.run("signing-key", "rotate", "--json")))["public_keys"]
    assert old == signed["public_key"]
    eventually(lambda: expect(api.get("/v1/checkpoint"), 200, public_key=new))
    assert "signed by a trusted key" in output(api.run("verify", "--checkpoint", kept))
    assert "not among the trusted" in output(api.run("verify", "--public-key", public), 1)
    proof["record"]["entries"][0]["amount"] += 1
    proof_file.write_text(json.dumps(proof))
    assert "not what the sealed `leaf` says" in output(api.run("verify-proof", proof_file), 1)


def test_without_a_key_it_seals_unsigned_and_says_so(api):
    proof = expect(api.get(f"/v1/transactions/{deposit(api, api.account())}/proof"), 200)
    assert proof["checkpoint"]["signature"] is None
    assert "checkpoints are unsigned" in api.log.read_text()


@pytest.mark.parametrize(
    "content", [b"", b"{}", b"[" * 10**5, "{}".encode("utf-16"), b" " * 5_000_000], ids=len
)
def test_a_file_that_is_something_else_is_refused_by_name(tmp_path, content):
    (path := tmp_path / "wrong").write_bytes(content)
    for read in (read_keys, create_key, lambda path: read_json(path, Checkpoint)):
        with pytest.raises(SettingsError, match="wrong"):
            read(path)
    assert path.read_bytes() == content


async def test_export_has_every_entry_once_and_no_formula(node, database, tmp_path):
    await fill(node)
    await catch_up(node)
    unsealed = await do(node, "deposit", account="eve", amount=10**15, currency="EUR", external_ref="=1+1")
    variables = environment(database)
    rows = list(csv.DictReader(io.StringIO(output(run_holds(variables, "export")))))
    async with node.pool.acquire() as connection:
        entries = await connection.fetch("SELECT transaction_id, leg, amount FROM ledger_entry ORDER BY 1, 2")
    assert [(int(row["transaction"]), int(row["leg"]), int(row["amount"])) for row in rows] == list(
        map(tuple, entries)
    )
    last = next(row for row in rows[-2:] if row["account"] == "eve")
    assert [last[name] for name in ("position", "transaction", "decimal_amount", "external_ref")] == [
        "",
        unsealed.id,
        "10000000000000.00",
        "'=1+1",
    ]

    output(run_holds(variables, "export", "--out", path := tmp_path / "journal.jsonl", "--from", 3))
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [line["position"] for line in lines] == [*range(3, 151), None]
    proof = await prove(node.pool, lines[0]["id"], False)
    assert b64decode(lines[0].pop("leaf_hash")) == sha256(b"\0" + proof.leaf).digest()
    assert lines[0] == json.loads(msgspec.json.encode(proof.record))
    assert "File exists" in run_holds(variables, "export", "--out", path).stderr
    assert len(path.read_text().splitlines()) == len(lines)


async def test_the_feed_carries_on_in_a_new_cluster(node, database, tmp_path):
    create_key(key := tmp_path / "key.pem")
    await fill(node)
    await catch_up(node, Sealer(key, replicated=False))
    waiting = await deposit_many(node, "ann", 2)
    (kept := tmp_path / "kept.json").write_text(output(run_holds(environment(database), "checkpoint")))

    programs = private.find_postgres()
    dump = subprocess.run(
        [programs / "pg_dump", "--no-privileges", database], capture_output=True, check=True
    )
    with private.postgres(tmp_path, {"shared_buffers": "32MB"}) as restored:
        psql = [programs / "psql", "--set=ON_ERROR_STOP=1", "--single-transaction", "--file=-", restored]
        subprocess.run(psql, input=dump.stdout, capture_output=True, check=True)
        variables = environment(restored, SIGNING_KEY_FILE=str(key))
        output(run_holds(variables, "migrate"))
        assert "151 of 153 records" in output(run_holds(variables, "verify", "--checkpoint", kept))
        with serving(restored, tmp_path, SIGNING_KEY_FILE=str(key)) as api:
            id = deposit(api, "ann")
            expect(api.get(f"/v1/transactions/{id}/proof"), 200, position=153)
            events = expect(api.get("/v1/events?after=1510000"), 200)["data"]
            assert [event["data"]["id"] for event in events] == [*(each.id for each in waiting), id]
            assert "snapshots" in json.loads(output(api.run("rebuild", "--json")))["rebuilt"]
            assert "154 of 154 records" in output(api.run("verify", "--checkpoint", kept))
