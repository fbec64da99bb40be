"""Finds the Python names of Kapacitor that a release's own docs, tests, scripts and migrations use."""

import ast
import re

PACKAGES = {"kapacitor": "cli", "kapacitor_server": "server"}

_DOTTED_NAME = re.compile(r"\b(?:kapacitor|kapacitor_server)(?:\.[A-Za-z_]\w*)+")
_IMPORT_LINE = re.compile(r"^from (kapacitor[\w.]*) import (\w+)", re.MULTILINE)
_PUBLIC_FUNCTION = re.compile(r"def ([a-z]\w*)")
_QUOTED_NAME = re.compile(r"`([a-z_]+(?:\.[A-Za-z_]+)+)`")


def module_paths(source):
    """The final colon makes `pkgutil.resolve_name` import each, where an attribute of that name would do otherwise."""
    for package, folder in PACKAGES.items():
        for path in (source / folder / package).rglob("*.py"):
            parts = path.relative_to(source / folder).with_suffix("").parts
            yield ".".join(parts).removesuffix(".__init__") + ":"


def imported_names(tree):
    """Each name that a module binds by importing from Kapacitor, with its full dotted name."""
    return {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] in PACKAGES
        for alias in node.names
    }


def candidate_names(source):
    """These include guesses. The caller keeps those that the release itself can import."""
    code = [path for folder in ("tests", "scripts", "migrations") for path in (source / folder).rglob("*.py")]
    prose = [*source.glob("*.md"), *source.glob("docs/*.md"), *source.glob("migrations/*.mako")]
    sources = [path for folder in PACKAGES.values() for path in (source / folder).rglob("*.py")]
    own_functions = {name for path in sources for name in _PUBLIC_FUNCTION.findall(path.read_text())}
    names = set()
    for path in code:
        names |= _names_in_code(ast.parse(path.read_text()), own_functions)
    for path in [*code, *prose]:
        names |= _names_in_text(path.read_text())
    return sorted(names)


def _names_in_code(tree, own_functions):
    imported = imported_names(tree)
    names = set(imported.values())
    for node in ast.walk(tree):
        if not isinstance(node, ast.Attribute):
            continue
        if isinstance(node.value, ast.Name) and node.value.id in imported:
            names.add(f"{imported[node.value.id]}.{node.attr}")
        elif node.attr in own_functions:
            # It may be a method of an imported class, called on an instance.
            names |= {
                f"{name}.{node.attr}" for local, name in imported.items() if local[0].isupper() and not local.isupper()
            }
    return names


def _names_in_text(text):
    names = set(_DOTTED_NAME.findall(text))
    names |= {f"{module}.{name}" for module, name in _IMPORT_LINE.findall(text)}
    # The docs leave the package out, as in `text.clean.sanitise`.
    names |= {f"{package}.{name}" for name in _QUOTED_NAME.findall(text) for package in PACKAGES}
    return names
