"""Keeps released Python names importable after they move. Our own code uses the new names."""

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

MOVED = {
    "kapacitor_server.arguments:Index": "kapacitor_server.arguments:WholeNumber",
    "kapacitor_server.context:Place": "kapacitor_server.context:Workplace",
    "kapacitor_server.db.redis:SharedState": "kapacitor_server.db.redis:RedisStore",
}
"""From `old.module` to `new.module`, or from `old.module:name` to `new.module:name`."""

_AFFECTED_MODULES = frozenset(old.partition(":")[0] for old in MOVED)


class _AliasImporter:
    """Finds and loads only the modules that `MOVED` mentions. It leaves all others to Python."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        if name not in _AFFECTED_MODULES:
            return None
        from importlib.machinery import ModuleSpec, PathFinder

        if name in MOVED:
            return ModuleSpec(name, _MovedModuleLoader())  # type: ignore[arg-type]
        spec = PathFinder.find_spec(name, path)
        if spec:
            spec.loader = _KeptModuleLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _MovedModuleLoader:
    """Gives the new module itself under the old path, so that changing an attribute through either changes both."""

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        old_path = placeholder.__name__
        module = _import(MOVED[old_path])
        _serve_old_names(module, old_path)
        sys.modules[old_path] = module


class _KeptModuleLoader:
    """Loads a module that is still where it was, but has lost or renamed some of its names."""

    def __init__(self, real_loader: Any) -> None:
        self._real_loader = real_loader

    def exec_module(self, module: ModuleType) -> None:
        self._real_loader.exec_module(module)
        _serve_old_names(module, module.__name__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real_loader, name)


def _import(path: str) -> ModuleType:
    __import__(path)
    return sys.modules[path]


def _serve_old_names(module: ModuleType, old_path: str) -> None:
    """The names are looked up on first use, because importing their new homes now could make a circle."""
    earlier_lookup = vars(module).get("__getattr__")

    def look_up(name: str) -> Any:
        if new := MOVED.get(f"{old_path}:{name}"):
            new_path, _, new_name = new.partition(":")
            return getattr(_import(new_path), new_name)
        if earlier_lookup:  # several old modules have become this one
            return earlier_lookup(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = look_up


sys.meta_path.insert(0, _AliasImporter())
