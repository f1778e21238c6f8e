"""`holds simulate`."""

import secrets
from typing import Any

import click
import httpx
from msgspec import Struct
from msgspec.json import encode

from holds.cli.common import json_option, report
from holds.settings import Settings, SettingsError
from holds.simulator import PAYMENTS, SCENARIOS, Payment, Shop, Step, play, steps

FUNDS = 10_000  # What the scenarios are written for.
TIMEOUT_S = 15


class Line(Struct):
    step: str
    messages: list[str]
    reply: object  # To a question.
    posted: int
    held: int


class Run(Struct):
    processor: str
    account: str
    card: str
    currency: str
    hold: str
    steps: list[Line]
    parked: list[str]  # Why messages are waiting in the inbox.


def _list(context: click.Context, _: object, wanted: bool) -> None:
    if wanted:
        click.echo("\n".join(f"{name:<20}{lifecycle}" for name, lifecycle in SCENARIOS.items()))
        context.exit()


@click.command()
@click.argument("processor", type=click.Choice(list(PAYMENTS), case_sensitive=False), metavar="PROCESSOR")
@click.argument("scenario")
@click.option("--card", help="A registered card to pay with.  [default: a new one, with 10,000 minor units]")
@click.option("--currency", default="USD", show_default=True, help="The new card's currency.")
@click.option("--mcc", default="5411", show_default=True, help="The merchant's category code.")
@click.option(
    "--list", is_flag=True, is_eager=True, expose_value=False, callback=_list, help="List scenarios."
)
@json_option
def simulate(processor: str, scenario: str, card: str | None, currency: str, mcc: str, as_json: bool) -> None:
    """Send one payment's life to the service at HOLDS_URL, signed as a processor would sign it.

    PROCESSOR is stripe, lithic, marqeta, adyen or generic. SCENARIO is a name from --list, or steps of your
    own. The service must have HOLDS_PROCESSOR_MODE=test, as `holds dev` does.
    """
    settings, kind = Settings(), PAYMENTS[processor]
    lifecycle = _lifecycle(scenario, kind)
    url = settings.text("URL")
    if not (url and settings.api_key):
        raise SettingsError("Set HOLDS_URL and HOLDS_API_KEY. After `holds dev`, run:  . .holds/env")
    kind.credentials(settings, b"")  # Before any account is made.
    headers = {"Authorization": f"Bearer {settings.api_key}"}
    try:
        with httpx.Client(base_url=url, headers=headers, timeout=TIMEOUT_S, trust_env=False) as client:
            _require_test_mode(client)
            if not card:
                kind.check_currency(settings, currency)
                card = _new_card(client, currency)
            run = _run(client, kind, settings, card, Shop(mcc=mcc), lifecycle)
    except httpx.HTTPStatusError as error:
        answer = error.response
        raise click.ClickException(
            f"{answer.url.path} answered {answer.status_code}: {answer.text[:500]}"
        ) from None
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise click.ClickException(f"Cannot reach the service at HOLDS_URL: {error}") from None
    report(run, _text(run), as_json)


def _lifecycle(scenario: str, kind: type[Payment]) -> list[Step]:
    try:
        lifecycle = steps(SCENARIOS.get(scenario, scenario))
    except ValueError as error:
        reason = str(error) if " " in scenario else f"There is no scenario `{scenario}`: see --list."
        raise click.BadParameter(reason, param_hint="SCENARIO") from None
    if missing := kind.lacks.intersection(step.action for step in lifecycle):
        raise click.UsageError(f"{kind.processor.title()} has no message for `{min(missing)}`.")
    return lifecycle


def _require_test_mode(client: httpx.Client) -> None:
    """Lithic's and Marqeta's messages do not say that they are tests, so a live service would post them."""
    if _get(client, "/health").get("processor_mode") != "test":
        raise click.ClickException("The service at HOLDS_URL is live, and this would move real money.")


def _new_card(client: httpx.Client, currency: str) -> str:
    name = f"simulated_{secrets.token_hex(4)}"
    for path, body in {
        "/v1/accounts": {"id": name, "currency": currency},
        "/v1/deposits": {"account": name, "amount": FUNDS, "currency": currency},
        "/v1/cards": {"token": f"card_{name}", "account": name},
    }.items():
        client.post(path, json=body, headers={"Idempotency-Key": name}).raise_for_status()
    return f"card_{name}"


def _run(
    client: httpx.Client,
    kind: type[Payment],
    settings: Settings,
    card: str,
    shop: Shop,
    lifecycle: list[Step],
) -> Run:
    account = _get(client, f"/v1/cards/{card}")["account"]
    balance = f"/v1/accounts/{account}/balance"
    payment = kind(settings, card, _get(client, balance)["currency"], shop)
    kind.check_currency(settings, payment.currency)
    run = Run(kind.processor, account, card, payment.currency, payment.hold_id, [], [])
    for played in play(client, payment, lifecycle):
        after, labels = _get(client, balance), [delivery.label for delivery in played.deliveries]
        run.steps.append(Line(str(played.step), labels, played.reply, after["posted"], after["held"]))
    waiting = _get(client, f"/v1/inbox?processor={kind.processor}")["data"]
    run.parked = [item["detail"] for item in waiting if payment.id.encode() in encode(item["body"])]
    return run


def _get(client: httpx.Client, path: str) -> Any:
    return client.get(path).raise_for_status().json()


def _text(run: Run) -> str:
    lines = [
        f"Account {run.account}, card {run.card}, in minor units of {run.currency}.",
        f"Hold {run.hold}",
        "",
    ]
    lines.append(f"{'step':<22}{'posted':>9}{'held':>9}  sent")
    for line in run.steps:
        lines.append(f"{line.step:<22}{line.posted:>9}{line.held:>9}  {', '.join(line.messages)}")
        if line.reply is not None:
            lines.append(f"  answer: {encode(line.reply).decode()}")
    return "\n".join([*lines, *(f"Waiting in the inbox: {reason}" for reason in run.parked)])
