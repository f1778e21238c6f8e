"""Summaries and totals, which may come from Redis."""

from litestar import get

from holds.feed.read_models import (
    AccountSummary,
    MerchantTotals,
    Totals,
    account_summary,
    merchant_totals,
    totals,
)
from holds.node import Node


@get("/accounts/{id:str}/summary")
async def get_summary(node: Node, id: str) -> AccountSummary:
    """Read an account's balance, open holds and recent entries, up to 2 seconds old."""
    return await account_summary(node.cache, id)


@get("/merchants/{id:str}/totals")
async def get_merchant_totals(node: Node, id: str) -> MerchantTotals:
    """Read a merchant's balance and turnover, up to 2 seconds old."""
    return await merchant_totals(node.cache, id)


@get("/totals")
async def get_totals(node: Node) -> Totals:
    """Read the whole ledger's balances and turnover, up to 2 seconds old."""
    return await totals(node.cache)


ROUTES = [get_summary, get_merchant_totals, get_totals]
