"""Reads dotted names as JSON, and prints a surface of those that this interpreter can import."""

import inspect
import json
import pkgutil
import sys


def parameters_of(value):
    # A pydantic model's signature repeats its library's own options, which are not ours to keep.
    if hasattr(value, "model_fields"):
        return {name: {"required": field.is_required()} for name, field in value.model_fields.items()}
    if not (inspect.isroutine(value) or inspect.isclass(value)):
        return {}
    try:
        signature = inspect.signature(value)
    except ValueError:  # Some functions that are written in C have none.
        return {}
    found = {"awaited" if inspect.iscoroutinefunction(value) else "called": {}}
    for position, parameter in enumerate(signature.parameters.values(), 1):
        found[parameter.name] = describe(parameter, position)
    return found


def describe(parameter, position):
    forms = {
        parameter.POSITIONAL_ONLY: [f"argument {position}"],
        parameter.POSITIONAL_OR_KEYWORD: [f"argument {position}", "keyword"],
        parameter.KEYWORD_ONLY: ["keyword"],
    }
    if parameter.kind not in forms:
        return {"forms": [parameter.kind.description]}
    return {"required": parameter.default is parameter.empty, "forms": forms[parameter.kind]}


if __name__ == "__main__":
    surface = {}
    for name in json.load(sys.stdin):
        try:
            value = pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            continue
        surface[name] = parameters_of(value)
    json.dump(surface, sys.stdout)
