"""Prints the commands, settings, routes and tools of whichever Kapacitor this interpreter has, as surfaces.

It runs under every release, so it imports only names that the first release had.
"""

import ast
import inspect
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import click
from pydantic import BaseModel

import kapacitor
from kapacitor.commands.main import cli as client_cli
from kapacitor_server.app import create_app
from kapacitor_server.commands.main import cli as server_cli
from kapacitor_server.mcp.tools import TOOLS, manifest
from kapacitor_server.settings import Settings


def commands(command, name):
    """The keys of `kapacitor config` are among these, as the choices of an argument."""
    surface = {name: command_parameters(command)}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            surface |= commands(command.get_command(context, child), f"{name} {child}")
        if command.invoke_without_command:
            surface[f"{name}, with no subcommand"] = {}
    return surface


def command_parameters(command):
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    found = {f"argument {number}": click_parameter(argument) for number, argument in enumerate(arguments, 1)}
    for option in options:
        found |= {spelling: click_parameter(option) for spelling in [*option.opts, *option.secondary_opts]}
    return found


def click_parameter(parameter):
    forms = ["flag" if getattr(parameter, "is_flag", False) else "value"]
    if parameter.multiple or parameter.nargs == -1:
        forms.append("several values")
    kind = parameter.type.to_info_dict()
    limits = {"choices": kind.get("choices"), "minimum": kind.get("min"), "maximum": kind.get("max")}
    return {"required": parameter.required, "forms": forms} | without_nulls(limits)


def without_nulls(values):
    return {name: value for name, value in values.items() if value is not None}


def schema_parameters(schema, definitions=None):
    """The properties of an object's JSON schema."""
    definitions = definitions or schema.get("$defs", {})
    schema = dereferenced(schema, definitions)
    return {
        name: schema_parameter(field, name in schema.get("required", ()), definitions)
        for name, field in schema.get("properties", {}).items()
    }


def schema_parameter(field, required, definitions):
    field = dereferenced(field, definitions)
    branches = [dereferenced(branch, definitions) for branch in field.get("anyOf") or field.get("oneOf") or [field]]
    branches = [branch for branch in branches if branch.get("type") != "null"]
    first = field | branches[0]
    choices = first.get("enum") or first.get("items", {}).get("enum")
    limits = {"choices": choices, "minimum": first.get("minimum"), "maximum": first.get("maximum")}
    forms = [branch["type"] for branch in branches if "type" in branch]
    return {"required": required, "forms": forms} | without_nulls(limits)


def dereferenced(schema, definitions):
    return definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def settings():
    prefix = Settings.model_config["env_prefix"]
    fields = schema_parameters(Settings.model_json_schema())
    surface = {"the server": {f"{prefix}{name.upper()}": field for name, field in fields.items()}}
    # The CLI reads its variables where it needs them, so only its source can list them.
    for source in Path(kapacitor.__file__).parent.rglob("*.py"):
        surface |= {f"the CLI's {name}": {} for name in re.findall(r"""["'](KAPACITOR_\w+)["']""", source.read_text())}
    return surface


def routes():
    app = create_app(Settings())
    document = app.openapi_schema.to_schema()
    surface = {}
    for route in app.routes:
        # A caller never sees the name of a path's parameter.
        path = re.sub(r"\{\w+\}", "{}", route.path_format)
        if not hasattr(route, "route_handlers"):
            surface[f"ANY {path}"] = {}
            continue
        for handler in route.route_handlers:
            for method in handler.http_methods - {"OPTIONS"}:
                operation = document["paths"].get(route.path_format, {}).get(method.lower())
                if operation:
                    surface[f"{method} {path}"] = documented_parameters(operation, document["components"]["schemas"])
                else:
                    surface[f"{method} {path}"] = undocumented_parameters(handler, route)
    return surface


def documented_parameters(operation, definitions):
    found = {
        parameter["name"]: schema_parameter(parameter["schema"], parameter.get("required", False), definitions)
        for parameter in operation.get("parameters", [])
        if parameter["in"] != "path"
    }
    for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
        found[f"a body of {media_type}"] = {}
        fields = schema_parameters(body["schema"], definitions)
        found |= {f"body.{name}": field for name, field in fields.items()}
    return found


def undocumented_parameters(handler, route):
    """Pages and Kurrent's routes are not in the OpenAPI document, so their parameters are read from their code."""
    found = {}
    for name, parameter in handler.parsed_fn_signature.parameters.items():
        if name not in {"request", "data", *route.path_parameters, *handler.resolve_dependencies()}:
            declared = parameter.kwarg_definition
            found[getattr(declared, "query", None) or getattr(declared, "name", None) or name] = {}
    own_function = inspect.unwrap(getattr(handler.fn, "func", handler.fn))
    for function in with_helpers(own_function):
        found |= {name: {} for name in query_names_read_by(function) if name not in found}
        for model in models_filled_from_the_request(function, own_function.__module__):
            fields = schema_parameters(model.model_json_schema())
            found |= fields
            if "query" in fields and "from_query(" in inspect.getsource(function):
                found["q"] = fields["query"]  # `from_query` reads it under both names
    return found


def models_filled_from_the_request(function, route_module):
    """Those handed to a function such as `from_form`, and those in the annotations of the route's own module.

    Other modules' annotations name what the route has filled itself.
    """
    places = []
    for node in syntax_of(function):
        if isinstance(node, ast.Call):
            places += node.args[:1]
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        if annotation and function.__module__ == route_module:
            places += ast.walk(annotation)
    values = (value_of(place, function) for place in places)
    return [value for value in values if isinstance(value, type(BaseModel))]


def with_helpers(handler):
    """The handler, and the functions of its own package that it calls, however indirectly."""
    package = ".".join(handler.__module__.split(".")[:2]) + "."
    functions = [handler]
    for function in functions:
        for node in syntax_of(function):
            value = value_of(node, function)
            if inspect.isfunction(value) and value.__module__.startswith(package) and value not in functions:
                functions.append(value)
    return functions


def syntax_of(function):
    return ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function))))


def value_of(node, function):
    """What `name` or `module.name` stands for in that function, or None."""
    if isinstance(node, ast.Name):
        return function.__globals__.get(node.id)
    if isinstance(node, ast.Attribute) and inspect.ismodule(owner := value_of(node.value, function)):
        return getattr(owner, node.attr, None)
    return None


def query_names_read_by(function):
    return re.findall(r'query(?:_params)?\.get\("(\w+)"', inspect.getsource(function))


def tools():
    surface = {f"/mcp {name}": schema_parameters(tool.listing()["inputSchema"]) for name, tool in TOOLS.items()}
    for toolset in manifest():
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
        command = [Path(sys.executable).with_name("kapacitor"), "mcp", toolset]
        answer = json.loads(subprocess.run(command, input=request, capture_output=True, text=True, check=True).stdout)
        for tool in answer["result"]["tools"]:
            surface[f"kapacitor mcp {toolset}: {tool['name']}"] = schema_parameters(tool["inputSchema"])
    return surface


if __name__ == "__main__":
    surfaces = {
        "commands": commands(client_cli, "kapacitor") | commands(server_cli, "kapacitor-server"),
        "settings": settings(),
        "routes": routes(),
        "tools": tools(),
    }
    json.dump(surfaces | {"package": kapacitor.__file__}, sys.stdout)
