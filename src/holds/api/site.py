"""The Litestar application: its routes, and what lives as long as it does."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from litestar import Litestar, Request, Response, Router
from litestar.datastructures import State
from litestar.di import Provide
from litestar.exceptions import HTTPException

from holds.access.audit import process_name
from holds.access.scopes import Caller
from holds.api import routes
from holds.api.front import Front
from holds.api.guard import check_access, record_refusal
from holds.api.routes import reference
from holds.api.routes.common import check_query, respond
from holds.api.routes.health import health
from holds.api.routes.metrics import metrics
from holds.api.wire import failure
from holds.console import site as console
from holds.jobs import JOBS
from holds.jobs.election import run_elected
from holds.metrics.history import TrafficWriter
from holds.metrics.workers import keep_sharing
from holds.node import Node, open_node
from holds.outcomes import Code, Refusal
from holds.parsing import invalid
from holds.redaction import shown_settings
from holds.settings import Settings


def create_app() -> Front:
    settings = Settings()
    return Front(
        Litestar(
            [
                health,
                *reference.ROUTES,
                metrics,
                console.router(),
                Router("/v1", route_handlers=routes.V1, guards=[check_query]),
            ],
            guards=[check_access],
            state=State({"settings": settings}),
            lifespan=[_running],
            dependencies={"node": Provide(_node), "caller": Provide(_caller), "actor": Provide(_actor)},
            exception_handlers={Exception: _problem},
            openapi_config=None,
            logging_config=None,
        )
    )


@asynccontextmanager
async def _running(app: Litestar) -> AsyncIterator[None]:
    async with open_node(app.state.settings) as node:
        app.state.node = node
        node.audit.record(
            "service", "service.started", process_name(), settings=shown_settings(node.settings)
        )
        work = [run_elected(node, "jobs", JOBS), TrafficWriter(node).run(), keep_sharing()]
        tasks = [asyncio.create_task(each) for each in work]
        # A batch makes thousands of short-lived objects. By default each 700 would set off a collection.
        gc.freeze()
        gc.set_threshold(50_000)
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


async def _caller(request: Request[Any, Any, Any]) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _actor(caller: Caller) -> str:
    return caller.actor


async def _node(state: State) -> Node:
    node: Node = state.node
    return node


def _problem(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    if isinstance(error, HTTPException):
        if error.status_code == 404:
            error = Refusal(Code.NOT_FOUND, "There is nothing at this address.")
        elif error.status_code == 405:
            error = Refusal(Code.METHOD_NOT_ALLOWED, "This address does not take that method.")
        elif error.status_code == 400:
            error = invalid(error.__cause__ or error.detail)
    outcome, caller = failure(error), request.state.get("caller")
    record_refusal(request.app.state.node, request.scope, outcome.status, caller and caller.actor)
    if console.owns(request.scope["path"]):
        return console.error_page(request, outcome.body)
    return respond(outcome)
