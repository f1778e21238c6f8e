"""The routes that Litestar serves."""

from litestar.types import ControllerRouterHandler

from holds.api.routes import controls, holds, inbox, ledger, profiles

V1: list[ControllerRouterHandler] = [
    *controls.ROUTES,
    *holds.ROUTES,
    *inbox.ROUTES,
    *ledger.ROUTES,
    *profiles.ROUTES,
]
