"""The routes that Litestar serves."""

from litestar.types import ControllerRouterHandler

from holds.api.routes import (
    audit,
    controls,
    feed,
    holds,
    inbox,
    ledger,
    profiles,
    read_models,
    reconciliation,
    settlement,
    webhook_endpoints,
)

V1: list[ControllerRouterHandler] = [
    *audit.ROUTES,
    *controls.ROUTES,
    *holds.ROUTES,
    *inbox.ROUTES,
    *ledger.ROUTES,
    *profiles.ROUTES,
    *settlement.ROUTES,
    *reconciliation.ROUTES,
    *feed.ROUTES,
    *read_models.ROUTES,
    *webhook_endpoints.ROUTES,
]
