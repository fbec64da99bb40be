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
        given = request.query_params.getall(_SHORT_NAMES.get(name, name), [])
        if not given:
            given = request.query_params.getall(name, [])
        filled = [value for value in given if value.strip()]
        if filled:
            takes_many = get_origin(field.annotation) is list
            values[name] = filled if takes_many else filled[-1]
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
            if query:
                parameters += _query_parameters(query, in_path)
            if body:
                operation["requestBody"] = {"content": _body_content(body, in_path)}
            operation["responses"].pop("400", None)
            operation["responses"]["default"] = _ERROR
            return operation

    return Described


def _query_parameters(model: type[Arguments], in_path: set[str]) -> list[dict[str, Any]]:
    schema = model.json_schema(without=in_path)
    required = schema.get("required", ())
    return [
        {"name": _SHORT_NAMES.get(name, name), "in": "query", "schema": field, "required": name in required}
        for name, field in schema["properties"].items()
    ]


def _body_content(body: type[Arguments] | str, in_path: set[str]) -> dict[str, Any]:
    if isinstance(body, str):
        return {body: {"schema": {"type": "string", "format": "binary"}}}
    return {"application/json": {"schema": body.json_schema(without=in_path)}}
