"""The released names still behave: the release's own tests that use them pass on the working tree's code."""

import ast
import os
import shutil
import subprocess
import sys

from tests.release.used_names import imported_names

# These hold a list or a size to exactly what the release had, so any addition would fail them.
FORBID_ADDITIONS = {
    "test_every_route_and_tool_is_walked",
    "test_every_target_is_added_once_and_removed_without_trace",
    "test_every_tenant_table_leads_its_keys_with_the_tenant_and_is_locked",
    "test_the_whole_tool_list_is_under_3000_tokens",
}
# It takes over a minute, and other tests call the one name that it uses.
TOO_SLOW = {"test_each_caller_gets_exactly_what_the_rule_allows"}
# These import none of our names. They run because OAuth's parameters are read by a library, where no probe sees them.
PROTOCOL_TESTS = ["tests/oauth", "tests/compat"]


def names_defined_by(statement):
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Assign):
        return set().union(*map(names_mentioned_in, statement.targets))
    return set()


def names_mentioned_in(node):
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}


def names_of_tests_using_kapacitor(path):
    """The tests that use an imported name, themselves or through a helper that is defined above them."""
    tree = ast.parse(path.read_text())
    users = set(imported_names(tree))
    for statement in tree.body:
        if names_mentioned_in(statement) & users:
            users |= names_defined_by(statement)
    return {name for name in users if name.startswith("test_")}


def test_the_releases_tests_of_its_python_names_pass(release, tmp_path):
    # Only the tests are copied, so the release's own code cannot be imported by mistake.
    shutil.copytree(release.source / "tests", tmp_path / "tests")
    shutil.copy(release.source / "pyproject.toml", tmp_path)
    chosen = [
        f"{path.relative_to(tmp_path)}::{name}"
        for path in sorted(tmp_path.rglob("test_*.py"))
        for name in sorted(names_of_tests_using_kapacitor(path) - FORBID_ADDITIONS - TOO_SLOW)
    ]
    assert chosen
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest", "-n", "2", "--quiet", "--tb=short", *chosen, *PROTOCOL_TESTS]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
