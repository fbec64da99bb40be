"""A release's modules still import, and the names that its own files use still accept the same calls."""

import json

from tests.release.surfaces import assert_every_use_still_works, probe
from tests.release.used_names import candidate_names, module_paths
from tests.support.servers import BIN


def importable(names, programs, home):
    return probe(programs, "python_names.py", home, stdin=json.dumps(list(names)))


def test_every_module_still_imports(release, tmp_path):
    modules = set(module_paths(release.source))
    assert "kapacitor.entry:" in modules
    assert modules - set(importable(modules, BIN, tmp_path)) == set()


def test_every_used_name_still_imports_and_accepts_the_same_calls(release, tmp_path):
    released = importable(candidate_names(release.source), release.programs, tmp_path)
    assert_every_use_still_works(released, importable(released, BIN, tmp_path))
