"""Decides hold commands: finds the hold, drafts the fact, hears the objections, and records it."""

import secrets
from datetime import timedelta

from msgspec.structs import replace

from holds.cards import questions
from holds.cards.controls import restrictions
from holds.cards.cross_check import correction
from holds.cards.facts import OPENERS, Card, Fact
from holds.cards.fuel import FUEL_PUMP_MCC, allow_for_fuel_check, face_value
from holds.cards.matching import is_unmatched
from holds.cards.objections import REQUESTS_FOR_FUNDS, check_size, to_the_account, to_the_hold
from holds.cards.remarks import Change, Remark, remarks_on
from holds.cards.rule import DIRECTIONS, State, evaluate
from holds.cards.usage import card_of
from holds.cards.views import hold_outcome
from holds.commands import HoldCommand, Kind
from holds.engine.book import Book, Hold, json_text
from holds.engine.loading import dispute_alias
from holds.engine.opening import is_included, record_earlier
from holds.engine.recording import blank_fact, reassign, reclassify, record, release_due
from holds.engine.usage import usage_of
from holds.outcomes import Code, Funds, Missing, Outcome, Refusal

_AUTHORIZE, _CAPTURE, _RECLASSIFY = Kind.AUTHORIZE, Kind.CAPTURE, Kind.RECLASSIFY
_DISPUTES = frozenset((Kind.CHARGEBACK, Kind.CHARGEBACK_REVERSAL))
_SPENDING = REQUESTS_FOR_FUNDS | {Kind.ADJUST, Kind.REPORT, Kind.CAPTURE}  # What controls apply to.
_UPKEEP = frozenset((Kind.EXPIRE, Kind.RECLASSIFY))
_CHECKS = frozenset((Kind.CHECK_BALANCE, Kind.CHECK_CREDIT))
_ONE_STEP = "one-step"  # The `ref` of the capture that came with its authorisation.
_TICK = timedelta(microseconds=1)
_ID_SUFFIX = secrets.token_hex(2)  # So that no caller's own numbering runs into ours.


def decide_hold(book: Book, command: HoldCommand, actor: str) -> tuple[int | None, Outcome]:
    if command.kind in _CHECKS:
        return None, _check(book, command)
    hold, card = _find(book, command)
    if command.merchant and command.kind == _RECLASSIFY:
        return reassign(book, hold, command, actor)
    if command.kind in _UPKEEP and not command.force:
        release_due(book, hold)
        reclassify(book, hold, actor)
        return None, Outcome(201, None)

    if hold.account.as_of and is_included(hold.account, command.occurred_at):
        if command.held is not None:  # The imported figure is newer.
            return None, Outcome(201, None)
        state = evaluate(hold.facts, book.now) if hold.facts else State(book.now, book.now)
        fact = _draft(book, hold, card, command, state, actor)
        outcome = record_earlier(book, hold, command, fact, state)
        return fact.id, outcome
    if command.numbered and hold.facts:
        if first := questions.first_asking(command, hold.facts, book.now):
            known, account = hold.facts[: first.sequence], hold.account
            state = evaluate(known, first.recorded_at)
            return first.id, hold_outcome(known, state, account.name, account.currency)
        asked, step = questions.number(command, hold.facts, book.now)
        command = replace(command, kind=asked, step=step)
    if command.held is not None:
        if not (report := correction(command, hold.facts, book.now)):
            return None, Outcome(201, None)
        command = report

    first_capture = hold.paid is None and command.kind == _CAPTURE  # It is paid to whoever is owed it.
    fact, state = _apply(book, hold, card, command, actor)
    if amount := _to_capture_at_once(command, hold.facts):
        # The authorisation has answered every objection that its capture could meet.
        kind = Kind.CAPTURE if amount > 0 else Kind.CAPTURE_REVERSAL
        capture = HoldCommand(kind, amount=abs(amount), final=amount > 0, ref=_ONE_STEP, force=command.force)
        capture.occurred_at, capture.external_ref = fact.occurred_at, command.external_ref
        fact = _draft(book, hold, None, capture, state, actor)
        before, state = state, evaluate([*hold.facts, fact], book.now)
        record(book, hold, fact, before, state)
    outcome = hold_outcome(hold.facts, state, hold.account.name, hold.account.currency)
    if hold.paid is not None and not first_capture:
        reclassify(book, hold, actor)
    return fact.id, outcome


def _check(book: Book, command: HoldCommand) -> Outcome:
    card = book.card(command.card or "")
    account = book.accounts_by_id[card.account_id]
    if account.status == "closed":
        raise Refusal(Code.ACCOUNT_CLOSED)
    if card.status == "blocked" and command.kind == Kind.CHECK_BALANCE:
        raise Refusal(Code.CARD_BLOCKED)
    if command.currency and command.currency != account.currency:
        raise Refusal(Code.CURRENCY_MISMATCH, f"The account is in {account.currency}.")
    return Outcome(201, Funds(account.currency, account.available + account.held, account.available))


def _to_capture_at_once(command: HoldCommand, facts: list[Fact]) -> int:
    """What a one-step payment has yet to capture, or to give back now that it is confirmed for less."""
    if not (command.capture or (command.force and command.kind == _AUTHORIZE)) or facts[-1].declined:
        return 0
    taken = [
        DIRECTIONS[each.kind] * each.amount
        for each in facts
        if each.ref == _ONE_STEP and each.kind in DIRECTIONS
    ]
    if command.processor:  # A processor sends its own corrections.
        return facts[-1].amount if command.capture and not taken else 0
    if not (command.capture or taken):
        return 0
    authorizations = (each for each in facts if each.kind == _AUTHORIZE)
    standing = max(authorizations, key=lambda each: (each.forced, each.occurred_at, face_value(each)))
    return face_value(standing) - sum(taken)


def _find(book: Book, command: HoldCommand) -> tuple[Hold, Card | None]:
    """The hold that a command is for, which may be a new one, and its card."""
    hold = _known_hold(book, command) if command.hold or command.via else None
    if hold:
        if _names_another_account(book, command, hold):
            raise Refusal(Code.ALREADY_EXISTS, "This hold is on another account.")
        card = book.cards.get(card_of(hold.facts) or command.card or "")
    else:
        may_open = command.force or command.provisional or command.kind == _AUTHORIZE
        if not (may_open and command.currency and (command.card or command.account)):
            id = command.hold or command.via[0]
            raise Refusal(Code.NOT_FOUND, f"There is no hold `{id}`.", missing=Missing("hold", id))
        card = book.card(command.card) if command.card else None
        account = book.accounts_by_id[card.account_id] if card else book.customer(command.account or "")
        hold = Hold(command.hold or f"hold_{book.first_id + book.records:012x}{_ID_SUFFIX}", account, [])
    if command.currency and command.currency != hold.account.currency:
        raise Refusal(Code.CURRENCY_MISMATCH, f"The account is in {hold.account.currency}.")
    return hold, card


def _names_another_account(book: Book, command: HoldCommand, hold: Hold) -> bool:
    """Callers choose holds' ids, so two customers' payments can meet under one. A processor's cannot."""
    if command.account:
        return command.account != hold.account.name
    named = None if command.processor else book.cards.get(command.card or "")
    if not named or named.account_id == hold.account.id:
        return False
    own = book.cards.get(card_of(hold.facts) or "")  # It may have moved, or been replaced.
    return not own or own.family_id != named.family_id


def _known_hold(book: Book, command: HoldCommand) -> Hold | None:
    named = [book.aliases[alias] for alias in command.via if alias in book.aliases]
    hold = book.holds[named[0]] if named else None
    linked = book.holds.get(command.linked or "")
    if not hold and linked and any(fact.card == command.card for fact in linked.facts):
        hold = linked
    hold = hold or book.holds.get(command.hold or "")
    if not hold and command.kin:
        kindred = (book.holds[book.aliases[alias]] for alias in command.kin if alias in book.aliases)
        hold = next((each for each in kindred if _is_same_payment(command, each.facts)), None)
    if command.kind in _DISPUTES and (disputed := book.aliases.get(dispute_alias(command))):
        # One credit per dispute: the processor's word goes to wherever the first credit went.
        if command.processor:
            return book.holds[disputed]
        if (hold or command.force) and disputed != command.hold:
            raise Refusal(Code.ALREADY_EXISTS, f"This dispute belongs to the hold `{disputed}`.")
    return hold


def _is_same_payment(command: HoldCommand, facts: list[Fact]) -> bool:
    """A shared alias never joins two cards' payments, or two authorisations."""
    return any(fact.card == command.card for fact in facts) and not (
        command.kind == _AUTHORIZE and any(f.kind == _AUTHORIZE and f.ref != command.ref for f in facts)
    )


def _apply(book: Book, hold: Hold, card: Card | None, command: HoldCommand, actor: str) -> tuple[Fact, State]:
    facts, account = hold.facts, hold.account
    before = evaluate(facts, book.now) if facts else State(book.now, book.now)
    fact = _draft(book, hold, card, command, before, actor)
    if (facts or fact.mcc == FUEL_PUMP_MCC) and account.currency == "USD" and not command.capture:
        allow_for_fuel_check(fact, facts, book.loaded.rules.fuel_check_hold)
    conflict = _conflict(fact, facts, before) if facts else None
    if conflict and not fact.forced:
        raise conflict

    after = evaluate([*facts, fact], book.now)
    change = before.held + before.spent - after.held - after.spent  # To the available balance.
    asks = fact.kind in REQUESTS_FOR_FUNDS
    if (command.capture or not facts) and not command.force:
        change = -fact.amount  # Even if the hold has already expired, an approval needs the funds.
    leeway, room = None, account.spendable
    if card and card.controls and fact.kind in _SPENDING:
        usage = usage_of(book, card, account.currency)
        leeway = restrictions(card.controls).leeway([fact, *facts], before.held + before.captured, usage)
        room = min(room, leeway.allowance)
    affordable = fact.amount + change + room  # More than `room` if a capture has overtaken the request.
    in_part = command.minimum and command.minimum <= min(room, affordable) and room < -change
    # Most processors cannot be told to cap a pump at more than the dollar that it asked for.
    if in_part and not fact.forced and (command.caps_pump or not (fact.processor and fact.requested)):
        fact.requested, fact.amount, change = fact.requested or fact.amount, affordable, -room
        after = evaluate([*facts, fact], book.now)
    elif command.force and (at_once := _to_capture_at_once(command, [*facts, fact])):
        change = before.held - at_once
    check_size(account, change, after.held - before.held)
    if fact.kind in _DISPUTES:
        card = None  # A dispute outlives its card, which has often been blocked because of it.
    codes = to_the_account(account, change, spends=asks or change < 0, card=card, leeway=leeway)
    if codes and not fact.forced:
        if not (asks or fact.kind == Kind.ADJUST):
            raise Refusal(codes[0])
        fact.declined = codes[0]
        fact.amount, fact.requested = fact.requested or fact.amount, None
        after = evaluate([*facts, fact], book.now)

    remarks = []
    if fact.forced and not (fact.declined and fact.kind == Kind.INCREMENT):
        remarks = remarks_on(
            Change(fact, facts, before, after, account.currency), conflict, codes, book.loaded.rules
        )
    if command.remark:
        remarks.append(Remark(*command.remark))
    if facts and fact.kind in OPENERS and is_unmatched(facts):
        book.matched.append(hold.id)
    record(book, hold, fact, before, after)
    for remark in remarks:
        book.list_exception(fact.id, account, fact.amount, hold.id, *remark)
    return fact, after


def _conflict(fact: Fact, facts: list[Fact], before: State) -> Refusal | None:
    if fact.kind == _AUTHORIZE and not fact.forced:
        rivals = (other for other in facts if other.kind == _AUTHORIZE)
        if any(not (fact.provisional and other.forced) for other in rivals):
            return Refusal(Code.ALREADY_EXISTS, "A hold with this id has already been decided.")
    return next(to_the_hold(fact, facts, before), None)


def _draft(
    book: Book, hold: Hold, card: Card | None, command: HoldCommand, before: State, actor: str
) -> Fact:
    facts = hold.facts
    fact = blank_fact(book, hold, command.kind, actor)
    if command.occurred_at:
        fact.occurred_at = command.occurred_at
    elif facts:
        # One batch shares one `now`, and a later command must still come later.
        fact.occurred_at = max(book.now, max([other.occurred_at for other in facts]) + _TICK)
    fact.forced, fact.final, fact.expires_at = command.force, command.final, command.expires_at
    fact.network, fact.channel, fact.ref = command.network, command.channel, command.ref
    fact.external_ref = command.external_ref
    if command.metadata is not None:
        fact.metadata = json_text(command.metadata)
    if card and not (facts and (card.account_id != hold.account.id or card_of(facts))):
        fact.card = card.token
    if merchant := command.merchant:
        fact.merchant_id, fact.merchant_name = merchant.id, merchant.name
        fact.mcc, fact.country = merchant.mcc, merchant.country and merchant.country.upper()

    if command.amount is not None:
        fact.amount = command.amount
    elif command.kind == Kind.REFUND:
        fact.amount = before.spent
    else:
        fact.amount, fact.final = before.held, command.final or command.kind != Kind.CAPTURE

    aliases = (*command.aliases, dispute_alias(command)) if command.kind in _DISPUTES else command.aliases
    if aliases or command.kin:
        own = hold.id if command.kind == _AUTHORIZE else None
        fact.aliases = [
            each for each in aliases + command.kin if each not in book.aliases and each != own
        ] or None
    if command.processor:
        _draft_for_processor(fact, facts, command)
    if not facts or fact.kind in REQUESTS_FOR_FUNDS or fact.kind == Kind.REPORT:
        fact.lifetime_s = command.window_s or book.loaded.rules.lifetime_s(fact, facts)
    return fact


def _draft_for_processor(fact: Fact, facts: list[Fact], command: HoldCommand) -> None:
    fact.processor, fact.provisional = command.processor, command.provisional
    fact.step, fact.version = command.step, command.version
    if command.declined:
        fact.declined = "processor_declined"
