"""Accounts, cards and the trial balance."""

from litestar import get

from holds.console import lookups
from holds.console.rendering import Answer
from holds.console.visit import PAGE_ROWS, Visit
from holds.ledger.accounts import is_customer
from holds.outcomes import found
from holds.profiles import AccountProfile, BankAccount, CardProfile, Customer, Merchant
from holds.queries.balances import balance, find_account, merchant_balance, trial_balance
from holds.queries.holds import list_holds
from holds.queries.paging import Page, Window
from holds.queries.profiles import history, list_cards, read_profile
from holds.queries.usage import card_usage

KINDS: dict[str, type[AccountProfile]] = {"customers": Customer, "merchants": Merchant, "banks": BankAccount}
_FEW = Window(limit=10, newest_first=True)
_LATEST = Window(limit=PAGE_ROWS, newest_first=True)


@get("/accounts")
async def accounts(visit: Visit) -> Answer:
    kind = visit.choice("kind", *KINDS)
    async with visit.node.pool.acquire() as db:
        rows = await lookups.accounts_by_name(
            db, KINDS[kind].prefix, visit.text("after") or "", PAGE_ROWS + 1
        )
        lines = [(row, await balance(db, lookups.account_of(row))) for row in rows[:PAGE_ROWS]]
    page = Page(lines, rows[PAGE_ROWS - 1]["name"] if len(rows) > PAGE_ROWS else None)
    return visit.page("accounts", kind=kind, page=page)


@get("/accounts/{name:str}")
async def account(visit: Visit, name: str) -> Answer:
    at, known_at, customer = visit.time("at"), visit.time("known_at"), is_customer(name)
    type = next(type for type in reversed(KINDS.values()) if name.startswith(type.prefix))
    id = name.removeprefix(type.prefix)
    async with visit.node.pool.acquire() as db:
        account = found(await find_account(db, name), "account")
        return visit.page(
            "account",
            account=account,
            customer=customer,
            kind=type.kind,
            profile=await read_profile(db, type, id),
            at=at,
            known_at=known_at,
            balance=await balance(db, account, at, known_at),
            owed=await merchant_balance(db, id, at, known_at) if type is Merchant else None,
            statement=await lookups.movements(db, account, visit.window, at, known_at),
            open_holds=await list_holds(db, _FEW, name, "open", None) if customer else None,
            payments=await lookups.payments(db, _FEW, name, None, None) if customer else None,
            cards=await list_cards(db, _LATEST, name) if customer else None,
            changes=lookups.changes(await history(db, _FEW, type, id)),
        )


@get("/cards/{token:str}")
async def card(visit: Visit, token: str) -> Answer:
    async with visit.node.pool.acquire() as db:
        card = found(await read_profile(db, CardProfile, token), "card")
        assert isinstance(card, CardProfile)
        recent = await lookups.payments(db, _LATEST, card.account, None, None)
        return visit.page(
            "card",
            card=card,
            usage=await card_usage(db, token),
            payments=[payment for payment in recent.data if payment.hold.card == token],
            changes=lookups.changes(await history(db, _FEW, CardProfile, token)),
        )


@get("/trial-balance")
async def books(visit: Visit) -> Answer:
    at, known_at = visit.time("at"), visit.time("known_at")
    async with visit.node.pool.acquire() as db:
        return visit.page(
            "trial_balance", trial=await trial_balance(db, at, known_at), at=at, known_at=known_at
        )


ROUTES = [accounts, account, card, books]
