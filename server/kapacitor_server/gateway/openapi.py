"""Reads a route's arguments with the model that its tool uses, and describes them from that model.

Litestar's binding is not used for these, because a tool, its route and its page must share one model, and so accept
the same values and give the same errors, which never quote a value.
"""

from dataclasses import dataclass
from typing import Any, TypeVar, get_origin

from litestar.openapi.spec import Operation

from kapacitor_server.arguments import Arguments
from kapacitor_server.gateway.bodies import json_body
from kapacitor_server.gateway.callers import HttpRequest

A = TypeVar("A", bound=Arguments)

_SHORT_NAMES = {"query": "q"}
_ERROR = {
    "description": "An error",
    "content": {
        "application/json": {
            "schema": {
                "type": "object",
                "required": ["error", "message"],
                "properties": {"error": {"type": "string"}, "message": {"type": "string"}},
            }
        }
    },
}


def from_query(model: type[A], request: HttpRequest, **from_path: str) -> A:
    """An empty parameter counts as left out, and an unknown one is ignored."""
    values: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        given = request.query_params.getall(_SHORT_NAMES.get(name, name), []) or request.query_params.getall(name, [])
        if given := [value for value in given if value.strip()]:
            values[name] = given if get_origin(field.annotation) is list else given[-1]
    return model.parse(values | from_path)


async def from_body(model: type[A], request: HttpRequest, **from_path: str) -> A:
    return model.parse(await json_body(request) | from_path)


def described(query: type[Arguments] | None = None, body: type[Arguments] | str | None = None) -> type[Operation]:
    """A route's `operation_class`. `body` is a model, or the media type of a raw body."""

    @dataclass
    class Described(Operation):
        def to_schema(self) -> dict[str, Any]:
            operation = super().to_schema()
            parameters = operation.setdefault("parameters", [])
            in_path = {parameter["name"] for parameter in parameters}
            schema = query.json_schema(without=in_path) if query else {"properties": {}}
            parameters += [
                {
                    "name": _SHORT_NAMES.get(name, name),
                    "in": "query",
                    "schema": field,
                    "required": name in schema.get("required", ()),
                }
                for name, field in schema["properties"].items()
            ]
            if isinstance(body, str):
                operation["requestBody"] = {"content": {body: {"schema": {"type": "string", "format": "binary"}}}}
            elif body:
                operation["requestBody"] = {
                    "content": {"application/json": {"schema": body.json_schema(without=in_path)}}
                }
            operation["responses"].pop("400", None)
            operation["responses"]["default"] = _ERROR
            return operation

    return Described
