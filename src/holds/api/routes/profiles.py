"""Reading and changing accounts, cards, merchants and bank accounts."""

from typing import Any, cast

from litestar import Request, Response, Router, get, patch

from holds.access.scopes import Scope
from holds.api.routes.common import Paging, found, read_fields, respond
from holds.fields import Id
from holds.node import Node
from holds.outcomes import Code
from holds.parsing import parse_patch
from holds.profiles import AccountProfile, BankAccount, CardProfile, Customer, Merchant, Profile
from holds.queries.paging import Page
from holds.queries.profiles import ProfileChange, history, list_accounts, list_cards, read_profile


class CardFilter(Paging):
    account: Id | None = None


def _collection(path: str, type: type[Profile]) -> Router:
    @get("/", summary="List cards.")
    async def get_cards(node: Node, query: CardFilter) -> Page[CardProfile]:
        async with node.pool.acquire() as db:
            return await list_cards(db, query.window, query.account)

    @get("/", summary=f"List {type.kind}s.", answers=cast(Any, Page)[type])
    async def get_accounts(node: Node, query: Paging) -> Page[AccountProfile]:
        async with node.pool.acquire() as db:
            assert issubclass(type, AccountProfile)
            return await list_accounts(db, query.window, type)

    @get("/{id:str}", summary=f"Read one {type.kind}.", answers=type)
    async def get_one(node: Node, id: str) -> Profile:
        async with node.pool.acquire() as db:
            return cast(Profile, found(await read_profile(db, type, id), type.kind))

    @get("/{id:str}/history", summary=f"List each state that the {type.kind} has had.")
    async def get_history(node: Node, id: str, query: Paging) -> Page[ProfileChange]:
        async with node.pool.acquire() as db:
            found(await read_profile(db, type, id), type.kind)
            return await history(db, query.window, type, id)

    @patch(
        "/{id:str}",
        needs=Scope.OPERATE if type in (Customer, CardProfile) else Scope.ADMIN,
        summary=f"Change one {type.kind}, with a JSON Merge Patch.",
        body=type,
        answers=type,
        refusals=[Code.CARD_DATA_REFUSED, *([Code.ACCOUNT_IN_USE] if type is Customer else [])],
    )
    async def change(node: Node, request: Request[Any, Any, Any], id: str, actor: str) -> Response[bytes]:
        return respond(await node.engine.submit(parse_patch(type, id, await read_fields(request), actor)))

    get_all = get_cards if type is CardProfile else get_accounts
    return Router(path, route_handlers=[get_all, get_one, get_history, change])


ROUTES = [
    _collection("/accounts", Customer),
    _collection("/cards", CardProfile),
    _collection("/merchants", Merchant),
    _collection("/bank-accounts", BankAccount),
]
