"""The routes that Litestar serves."""

from litestar.types import ControllerRouterHandler

from holds.api.routes import controls, feed, holds, inbox, ledger, profiles, read_models, webhook_endpoints

V1: list[ControllerRouterHandler] = [
    *controls.ROUTES,
    *holds.ROUTES,
    *inbox.ROUTES,
    *ledger.ROUTES,
    *profiles.ROUTES,
    *feed.ROUTES,
    *read_models.ROUTES,
    *webhook_endpoints.ROUTES,
]
