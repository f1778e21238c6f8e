"""Puts the OpenAPI document together."""

import re
from collections import defaultdict
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar

from holds.api.openapi import glossary, tuned
from holds.api.openapi.operations import JSON, Operation, of_handlers
from holds.api.openapi.schemas import Schema, Schemas, without_null
from holds.api.wire import PROBLEM
from holds.outcomes import STATUSES, Code, Problem, Refusal

_MERGE_PATCH = "application/merge-patch+json"
_FIRST_TAGS = ["Accounts", "Cards", "Merchants", "Holds", "Transactions", "Batch"]
_TAGS = dict.fromkeys(("deposits", "withdrawals", "transfers", "exchanges", "trial-balance"), "Transactions")

_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "required": True,
    "description": "Unique to this request, among those of its kind. Send the same one with every retry.",
    "schema": tuned.KEY,
    "example": "order-1042",
}
_FILE = {"type": "string", "format": "binary"}
_UPLOADS = {
    JSON: {},
    "multipart/form-data": {
        "type": "object",
        "properties": {"file": _FILE, "token_map": _FILE},
        "required": ["file"],
    },
}
_REPLAYED = {
    "Idempotent-Replayed": {
        "description": "Present if this is the answer that the key was given before.",
        "schema": {"type": "string", "enum": ["true"]},
    }
}


def build(site: Litestar) -> dict[str, Any]:
    schemas = Schemas()
    paths: dict[str, dict[str, Any]] = defaultdict(dict)
    operations = [*tuned.operations(schemas), *of_handlers(site)]
    for operation in operations:
        paths[operation.path][operation.method] = _describe(operation, schemas)
    others = {_tag(operation.path) for operation in operations}.difference(_FIRST_TAGS)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "holds",
            "version": version("holds"),
            "description": glossary.INTRODUCTION,
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "servers": [{"url": "/"}],
        "tags": [{"name": name} for name in (*_FIRST_TAGS, *sorted(others))],
        "paths": dict(paths),
        "components": {
            "schemas": dict(sorted(schemas.named.items())),
            "examples": {code.value: _error_example(code) for code in Code},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": "An API key."}},
        },
    }


def _tag(path: str) -> str:
    if not path.startswith(("/v1/", "/webhooks/")):
        return "Service"
    first = path.removeprefix("/v1").split("/")[1]
    return _TAGS.get(first) or first.replace("-", " ").capitalize()


def _describe(operation: Operation, schemas: Schemas) -> dict[str, Any]:
    described = {
        "operationId": operation.name,
        "tags": [_tag(operation.path)],
        "summary": operation.summary,
        "description": operation.description,
        "parameters": _parameters(operation),
        "requestBody": _request_body(operation, schemas),
        "responses": {str(operation.status): _answer(operation, schemas), **_errors(operation, schemas)},
    }
    security = [] if operation.scopes is None else [{"key": list(operation.scopes)}]
    return {key: value for key, value in described.items() if value} | {"security": security}


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    if operation.keyed:
        parameters.append(_KEY)
    if operation.query:
        own = Schemas()  # A query's struct is not a component.
        query = own.resolve(own.of(operation.query))
        for name, field in query["properties"].items():
            schema = without_null(field)
            parameters.append(
                {
                    "name": name,
                    "in": "query",
                    "required": name in query["required"],
                    "description": schema.pop("description", ""),
                    "schema": own.resolve(schema),
                }
            )
    return parameters


def _request_body(operation: Operation, schemas: Schemas) -> dict[str, Any] | None:
    if operation.takes:
        content = {type: {"schema": _UPLOADS.get(type, _FILE)} for type in operation.takes}
        return {"required": True, "content": content}
    if operation.body is None:
        return None
    schema, types = schemas.of(operation.body), [JSON]
    if operation.method == "patch":
        schema, types = schemas.merge_patch(schema), [JSON, _MERGE_PATCH]
    whole = schemas.resolve(schema)
    example = operation.example
    if example is None:
        example = {
            name: value
            for name, value in schemas.example(schema).items()
            if name in whole.get("required", ())
        }
    return {
        "required": bool(whole.get("required", True)),  # An empty body is an empty object.
        "content": {type: {"schema": schema, "example": example} for type in types},
    }


def _files(types: Any) -> dict[str, Schema]:
    return {type: {} for type in types}


def _answer(operation: Operation, schemas: Schemas) -> dict[str, Any]:
    answer: dict[str, Any] = {"description": HTTPStatus(operation.status).phrase}
    if operation.gives:
        answer["content"] = _files(operation.gives)
    elif operation.status != HTTPStatus.NO_CONTENT:
        schema = schemas.of(Any if operation.answers is None else operation.answers)
        answer["content"] = {JSON: {"schema": schema, "example": schemas.example(schema)}}
    if any(each["name"] == "format" and "csv" in each["schema"]["enum"] for each in _parameters(operation)):
        answer["content"] |= _files(["text/csv"])
    if operation.keyed:
        answer["headers"] = _REPLAYED
    return answer


def _errors(operation: Operation, schemas: Schemas) -> dict[str, Any]:
    codes = set(operation.refusals)
    if operation.path.startswith(("/v1/", "/webhooks/")):
        codes |= {Code.INVALID_REQUEST, Code.UNAVAILABLE}
    if operation.scopes is not None:
        codes.add(Code.UNAUTHORIZED)
    if operation.scopes:
        codes.add(Code.FORBIDDEN)
    if "{" in operation.path:
        codes.add(Code.NOT_FOUND)
    if operation.method != "get":
        codes |= {Code.TOO_LARGE, Code.OVERLOADED}
    if operation.keyed:
        codes.add(Code.IDEMPOTENCY_CONFLICT)
    errors = {}
    for status in sorted({STATUSES[code] for code in codes}):
        own = [code for code in Code if code in codes and STATUSES[code] == status]
        examples = {code.value: {"$ref": f"#/components/examples/{code}"} for code in own}
        errors[str(status)] = {
            "description": ", ".join(f"`{code}`" for code in own),
            "content": {PROBLEM: {"schema": schemas.of(Problem), "examples": examples}},
        }
    return errors


def _error_example(code: Code) -> dict[str, Any]:
    problem = Refusal(code, glossary.meaning(code)).outcome().body
    return {"summary": glossary.meaning(code), "value": msgspec.to_builtins(problem)}
