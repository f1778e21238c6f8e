"""The page on which any action is reviewed and confirmed."""

import secrets

from litestar import get, post

from holds.console.actions import ACTIONS
from holds.console.actions.action import Action
from holds.console.actions.performing import REASON_LENGTH_MAX, perform
from holds.console.forms import plain, read_form
from holds.console.rendering import Answer, redirect
from holds.console.visit import Visit
from holds.outcomes import STATUSES, Refusal, found


@get("/actions/{name:str}")
async def review(visit: Visit, name: str) -> Answer:
    fields = {name: plain(value) for name, value in visit.request.query_params.items()}
    return await _form(visit, _permitted(visit, name), fields)


@post("/actions/{name:str}")
async def confirm(visit: Visit, name: str) -> Answer:
    type = _permitted(visit, name)
    form = await read_form(visit.request, visit.cookie, type.upload_bytes_max)
    try:
        return redirect(await perform(visit.node, visit.caller, type, form))
    except Refusal as refusal:
        return await _form(visit, type, form.fields, refusal)


def _permitted(visit: Visit, name: str) -> type[Action]:
    type = found(ACTIONS.get(name), "action")
    for scope in type.needs:
        visit.caller.require(scope)
    return type


async def _form(
    visit: Visit, type: type[Action], fields: dict[str, str], refusal: Refusal | None = None
) -> Answer:
    asked = {input.name for input in type.inputs}
    hidden = {name: fields[name] for name in type.__struct_fields__ if name in fields.keys() - asked}
    action, status = type.of(hidden), STATUSES[refusal.code] if refusal else 200
    review = await action.review(visit.node)
    if not refusal:
        review.facts |= await action.foresee(visit.node, visit.caller.actor)
    return visit.page(
        "action",
        status,
        action=action,
        review=review,
        hidden=hidden,
        filled={name: value for name, value in fields.items() if value},
        # After a 503 the same key must come again. Any other refusal may have used its key up.
        once=fields.get("once", "") if status == 503 else secrets.token_hex(16),
        reason_length_max=REASON_LENGTH_MAX,
        error=refusal and refusal.detail,
    )


ROUTES = [review, confirm]
