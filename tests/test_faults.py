"""A short run of the fault harness, and the proof that its checks can fail."""

import json
import subprocess
import sys
from pathlib import Path

from loadtests.faults.checks import _ask_again
from loadtests.faults.clients import Answer, Command
from loadtests.faults.injuries import INJURIES


def harness(*arguments):
    command = [sys.executable, "-m", "loadtests.faults", "--json", "--pause=0.2", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_nothing_acknowledged_is_lost_or_doubled_through_every_fault():
    status, report = harness("--seed=1")
    assert {name: found for name, found in report["findings"].items() if found} == {}
    assert status == 0 and report["recovery_s"].keys() == INJURIES.keys()
    assert report["commands"] > 100 and report["retries"]["503"] and report["retries"]["connection lost"]


def test_asynchronous_replication_loses_commands_and_the_checks_say_so():
    status, report = harness("--seed=1", "--fault=lose-primary", "--asynchronous")
    findings = report["findings"]
    assert status == 1 and findings["lost"] and findings["wrong_balances"] and findings["changed_answers"]


async def test_a_decline_that_was_decided_twice_is_found():
    decided, replayed = Answer(402, b"{}", False), Answer(402, b"{}", True)

    class Replaying:
        async def decide(self, command):
            return replayed

    commands = [Command("", "once", {}, [decided, replayed]), Command("", "twice", {}, [decided, decided])]
    assert await _ask_again(commands, [Replaying()]) == ["twice"]
