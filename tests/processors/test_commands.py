"""`holds simulate` and `holds demo`."""

import json
import os
from datetime import datetime

import pytest
from click.testing import CliRunner
from holds.cli import main
from holds.cli.dev import own_secrets
from holds.processors import PROCESSORS
from holds.settings import Settings
from holds.simulator import PAYMENTS

from tests.processors.support import CREDENTIALS, Holder
from tests.support import run_holds


def simulate(api, *arguments, **settings):
    variables = (
        api.variables | {"HOLDS_URL": api.url} | {f"HOLDS_{name}": each for name, each in settings.items()}
    )
    return CliRunner().invoke(main, ["simulate", *arguments], env=variables)


@pytest.mark.parametrize("processor", PAYMENTS)
def test_simulate_makes_a_card_and_reports_each_step(api, processor):
    run = json.loads(simulate(api, processor, "multi-capture", "--json").output)
    assert [(step["posted"], step["held"]) for step in run["steps"]] == [
        (10_000, 1000), (10_000, 1000), (9600, 600), (9250, 0)
    ]  # fmt: skip
    assert api.get(f"/v1/holds/{run['hold']}").json()["captured"] == 750


def test_simulate_follows_the_services_answer_on_a_card_of_ones_own(api):
    holder = Holder(api, "lithic", funds=300)
    output = simulate(api, "lithic", "ask 500, confirm, capture 500 final", "--card", holder.card).output
    assert "INSUFFICIENT_FUNDS" in output and "CLEARING" not in output
    assert "Waiting in the inbox: A dispute was won" in simulate(api, "lithic", "chargeback").output


@pytest.mark.parametrize(
    ("arguments", "settings", "words"),
    [
        (["stripe", "nonsense"], {}, "no scenario `nonsense`"),
        (["stripe", "ask 5, capture"], {}, "`capture` needs an amount"),
        (["stripe", "balance-inquiry"], {}, "Stripe has no message for `ask_balance`"),
        (["stripe", "hold", "--card", "missing"], {}, "404"),
        (["stripe", "hold"], {"URL": ""}, "Set HOLDS_URL"),
        (["lithic", "hold", "--currency", "eur"], {}, "Set HOLDS_LITHIC_CURRENCY=EUR"),
        (["adyen", "hold"], {"ADYEN_SECRET": ""}, "Set HOLDS_ADYEN_SECRET"),
        (["adyen", "hold"], {"ADYEN_SECRET": "00"}, "401"),
    ],
)
def test_simulate_says_what_is_wrong(api, arguments, settings, words):
    result = simulate(api, *arguments, **settings)
    assert result.exit_code and words in result.output, result.output


def test_simulate_leaves_a_live_ledger_alone(serve):
    api = serve(**CREDENTIALS, PROCESSOR_MODE="live")
    assert "is live" in simulate(api, "lithic", "purchase", PROCESSOR_MODE="test").output
    assert api.all("/v1/accounts") == []


def test_dev_gives_every_processor_credentials(tmp_path):
    settings = Settings(own_secrets(tmp_path))
    assert all(processor(settings).configured for processor in PROCESSORS)


def test_the_demo_tells_its_story():
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HOLDS_")}
    done = run_holds(variables, "demo", "--exit", timeout=180)
    assert done.returncode == 0, done.stdout + done.stderr
    for words in ("approved 60.00", "declined 89.00", "captured 268.50", "expired", "Verified"):
        assert words in done.stdout


@pytest.mark.parametrize("processor", PAYMENTS)
def test_a_simulated_capture_occurs_after_its_authorisation(api, processor):
    run = json.loads(simulate(api, processor, "purchase", "--json").output)
    events = api.all(f"/v1/holds/{run['hold']}/events")
    times = [datetime.fromisoformat(event["occurred_at"]) for event in events]
    assert events[0]["type"] == "authorize" and len(times) > 1 and times[0] == min(times)
