"""The routes that Litestar serves."""

from litestar.types import ControllerRouterHandler

from holds.api.routes import holds, inbox, ledger, profiles

V1: list[ControllerRouterHandler] = [*holds.ROUTES, *inbox.ROUTES, *ledger.ROUTES, *profiles.ROUTES]
