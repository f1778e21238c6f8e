"""A hold as the API shows it."""

from holds.cards.facts import Fact
from holds.cards.payees import merchant_fact
from holds.cards.rule import State
from holds.outcomes import Code, HoldView, Outcome, Refusal, raw


def hold_view(facts: list[Fact], state: State, account: str, currency: str, posted: Fact | None) -> HoldView:
    """`posted` is the fact whose transaction the view names."""
    card = external_ref = metadata = None
    for fact in facts:
        card = card or fact.card
        external_ref = external_ref or fact.external_ref
        metadata = metadata or fact.metadata
    merchant = merchant_fact(facts)
    return HoldView(
        facts[0].hold_id,
        account,
        card,
        currency,
        state.status,
        state.authorized,
        state.held,
        state.captured,
        state.voided,
        state.refunded,
        state.charged_back,
        state.declined,
        merchant.merchant if merchant else None,
        facts[0].recorded_at,
        state.expires_at,
        external_ref,
        raw(metadata),
        str(posted.id) if posted else None,
    )


def hold_outcome(facts: list[Fact], state: State, account: str, currency: str) -> Outcome:
    """The answer to the command that recorded the last of `facts`, the first time and on every replay."""
    fact = facts[-1]
    view = hold_view(facts, state, account, currency, fact if fact.posted else None)
    if fact.declined and not fact.forced:
        return Refusal(Code(fact.declined)).outcome(view)
    return Outcome(201, view, fact.amount)
