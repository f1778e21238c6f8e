"""Decides the commands that create and change accounts, cards, merchants and bank accounts."""

from typing import Any, cast

import msgspec

from holds.cards.facts import Card
from holds.commands import Create, Movement, Patch
from holds.engine.book import Book, json_text
from holds.engine.usage import follow_limits
from holds.ledger.accounts import is_customer
from holds.ledger.postings import Leg
from holds.outcomes import Code, Outcome, Refusal
from holds.parsing import convert, invalid, screen
from holds.profiles import AccountProfile, BankAccount, CardProfile, Customer, Profile
from holds.queries.profiles import card_profile

_FIXED_FIELDS = ("id", "token", "currency", "replaces")


def decide_create(book: Book, command: Create, actor: str) -> Outcome:
    profile = command.profile
    if isinstance(profile, CardProfile) and profile.replaces:
        lost = book.card(profile.replaces).token
        # A repeat must still match when the lost card's controls have changed since.
        source = _current(book, CardProfile, profile.token) or _current(book, CardProfile, lost)
        assert isinstance(source, CardProfile)
        profile = msgspec.structs.replace(profile, controls=profile.controls or source.controls)
    id = profile.token if isinstance(profile, CardProfile) else profile.id
    current = _current(book, type(profile), id)
    if current is None:
        _save(book, id, profile, actor)
    elif _differ(current, profile):
        raise Refusal(Code.ALREADY_EXISTS, f"The {profile.kind} `{id}` exists with other fields.")
    return Outcome(201, current or profile)


def decide_patch(book: Book, command: Patch, actor: str) -> Outcome:
    current = _current(book, command.type, command.id)
    if current is None:
        raise Refusal(Code.NOT_FOUND, f"There is no {command.type.kind} `{command.id}`.")
    fields = _merge(msgspec.to_builtins(current), command.patch)
    profile = cast(Profile, convert(fields, command.type))
    screen(fields)
    for field in _FIXED_FIELDS:
        if getattr(profile, field, None) != getattr(current, field, None):
            raise invalid(f"`{field}` cannot be changed.")
    if _differ(current, profile):
        _save(book, command.id, profile, actor)
    return Outcome(200, profile)


def _differ(one: Profile, other: Profile) -> bool:
    """Compared as JSON, because to Python `true` in metadata equals 1."""
    return msgspec.json.encode(one, order="sorted") != msgspec.json.encode(other, order="sorted")


def _merge(target: Any, patch: Any) -> Any:
    """JSON Merge Patch, RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merge(merged.get(name), value)
    return merged


def _current(book: Book, type: type[Profile], id: str) -> Profile | None:
    if issubclass(type, AccountProfile):
        name = type.prefix + id
        stored = book.profiles.get(name) if is_customer(name) == (type is Customer) else None
        return msgspec.json.decode(stored, type=type) if stored else None
    if card := book.cards.get(id):
        account = book.accounts_by_id[card.account_id]
        return card_profile(id, account.name, card.status, card.controls, card.replaces)
    return None


def _save(book: Book, id: str, profile: Profile, actor: str) -> None:
    stored = msgspec.json.encode(profile).decode()
    if isinstance(profile, CardProfile):
        _save_card(book, profile)
    else:
        _save_account(book, profile)
        if isinstance(profile, BankAccount):
            _post_opening_balance(book, profile, actor)
        book.profiles[profile.prefix + id] = stored
    book.profile_changes.append((book.other_id(), book.now, profile.kind, id, actor, stored))


def _save_account(book: Book, profile: AccountProfile) -> None:
    name = profile.prefix + profile.id
    account = book.accounts.get(name) or book.open_account(name, profile.currency)
    if isinstance(profile, Customer):
        if profile.status == "closed" != account.status and (account.held or account.available):
            raise Refusal(Code.ACCOUNT_IN_USE, "An account can close only at zero, with nothing held.")
        account.status, account.credit_limit = profile.status, profile.credit_limit
    if name not in book.new_accounts:
        book.changed_accounts[name] = account


def _post_opening_balance(book: Book, profile: BankAccount, actor: str) -> None:
    """Cash in the bank is an asset, so it lowers the bank account's balance in the ledger."""
    earlier = _current(book, BankAccount, profile.id)
    posted = earlier.opening_balance if isinstance(earlier, BankAccount) else 0
    if change := profile.opening_balance - posted:
        bank, equity = book.account(f"bank:{profile.id}"), book.account(f"system:opening:{profile.currency}")
        legs = [Leg(bank, -change), Leg(equity, change)]
        book.post(book.record_id(), "opening_balance", actor, legs, Movement())


def _save_card(book: Book, profile: CardProfile) -> None:
    token, account = profile.token, book.customer(profile.account)
    earlier = book.cards.get(token)
    id = earlier.id if earlier else book.other_id()
    card = Card(id, account.id, token, profile.status, profile.replaces, json_text(profile.controls), id)
    if kin := earlier or book.cards.get(profile.replaces or ""):
        card.family_id, card.usage_zone, card.usage_currency = (
            kin.family_id,
            kin.usage_zone,
            kin.usage_currency,
        )
    book.cards[token] = card
    (book.changed_cards if earlier and token not in book.new_cards else book.new_cards)[token] = card
    follow_limits(book, card, earlier)
