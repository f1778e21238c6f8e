"""Compares what the clients were told with what the ledger holds."""

import asyncio
from collections import Counter

import msgspec
from holds.db.connections import OWNER, connect
from msgspec import Struct

from loadtests.faults.clients import ACCOUNTS, Client, Command, History
from loadtests.faults.system import System

_POSTED = "SELECT external_ref, count(*) FROM ledger_transaction GROUP BY external_ref"
_BALANCES = """
SELECT a.name, sum(e.amount), coalesce(sum(e.amount) FILTER (WHERE e.held), 0)
FROM ledger_entry e JOIN ledger_account a ON a.id = e.account_id WHERE a.customer GROUP BY a.name
"""
# The transactions that lowered an available balance to below zero, by sums and not by stored totals.
_OVERDRAWING = """
SELECT t.external_ref FROM (
    SELECT transaction_id, sum(amount) AS change,
           sum(sum(amount)) OVER (PARTITION BY account_id ORDER BY sequence) AS available
    FROM ledger_entry WHERE sequence IS NOT NULL AND NOT held GROUP BY account_id, sequence, transaction_id
) step JOIN ledger_transaction t ON t.id = step.transaction_id WHERE change < 0 AND available < 0
"""


class Findings(Struct):
    """Each is a list of what is wrong."""

    lost: list[str]  # Acknowledged, and not in the ledger.
    doubled: list[str]  # In the ledger more often than it was acknowledged.
    changed_answers: list[str]
    overdrawn: list[str]  # Without `force`.
    wrong_balances: list[str]
    errors: list[str]  # Answers that no request here should get, and exceptions that a node did not expect.
    verify: list[str]


async def check(system: System, history: History, clients: list[Client]) -> Findings:
    connection = await connect(system.cluster.url(), OWNER)
    try:
        posted = Counter({row[0]: row[1] for row in await connection.fetch(_POSTED)})
        balances = {name: (total, held) for name, total, held in await connection.fetch(_BALANCES)}
        overdrawing = [key for (key,) in await connection.fetch(_OVERDRAWING)]
    finally:
        await connection.close()
    commands = history.commands
    done = Counter(command.key for command in commands if command.answers[0].status == 201)
    forced = {command.key for command in commands if command.fields.get("force")}
    expected = _balances_by_the_answers(commands)
    passed, verdict = await system.verify()
    odd = [
        f"{command.key} was answered with {answer.status}."
        for command in commands
        for answer in command.answers
        if answer.status not in (201, 402)
    ]
    crashes = [
        f"{node.name} logged {line}"
        for node in system.nodes
        for line in node.log.read_text().splitlines()
        if "Traceback" in line
    ]
    return Findings(
        lost=list(done - posted),
        doubled=list(posted - done),
        changed_answers=await _ask_again(commands, clients),  # Last, since it would redo what was lost.
        overdrawn=[key for key in overdrawing if key not in forced],
        wrong_balances=[name for name in ACCOUNTS if balances.get(name, (0, 0)) != expected[name]],
        errors=history.errors + odd + crashes,
        verify=[] if passed else [verdict],
    )


def _balances_by_the_answers(commands: list[Command]) -> dict[str, tuple[int, int]]:
    """Posted and held, worked out without the ledger."""
    posted, held, holds = Counter[str](), Counter[str](), {}
    for command in commands:
        if command.answers[0].status != 201:
            continue
        fields, action = command.fields, command.path.rpartition("/")[2]
        if action == "deposits":
            posted[fields["account"]] += fields["amount"]
        elif action == "transfers":
            posted[fields["source"]] -= fields["amount"]
            posted[fields["destination"]] += fields["amount"]
        else:
            hold = msgspec.json.decode(command.answers[0].body)
            holds[hold["id"]] = hold
            posted[hold["account"]] += fields.get("amount", 0) * {"capture": -1, "refund": 1}.get(action, 0)
    for hold in holds.values():
        held[hold["account"]] += hold["held"]
    return {name: (posted[name], held[name]) for name in ACCOUNTS}


async def _ask_again(commands: list[Command], clients: list[Client]) -> list[str]:
    """Repeats every command. Each must get, byte for byte, what it got every time before."""
    changed, waiting = [], iter(commands)

    async def repeat(client: Client) -> None:
        for command in waiting:
            again = await client.decide(command)
            # A decline that was lost and then decided again has the same bytes, but is no replay.
            replayed = all(answer.replayed for answer in (*command.answers[1:], again))
            if not replayed or any(answer[:2] != again[:2] for answer in command.answers):
                changed.append(command.key)

    await asyncio.gather(*map(repeat, clients))
    return changed
