"""The rules for the server's SQL, checked on its source."""

import ast
import re
from collections import defaultdict

from tests.support.servers import ROOT

SERVER = ROOT / "server" / "kapacitor_server"
MODULES = {path.relative_to(SERVER).as_posix(): ast.parse(path.read_text()) for path in SERVER.rglob("*.py")}
SCHEMA = "\n".join(path.read_text() for path in (ROOT / "migrations").rglob("*.sql"))

SQL_ARGUMENT = {"rows": 0, "row": 0, "one": 0, "value": 0, "column": 0, "run": 0, "all": 1, "first": 1, "only": 1}
WRITE = re.compile(r"\b(?:INSERT INTO|UPDATE|DELETE FROM) (\w+)")
LOOKS_LIKE_SQL = re.compile(r"\b(?:SELECT|INSERT INTO|UPDATE|DELETE FROM|WHERE|AND|ORDER BY)\b")


def nodes(kind):
    return [(name, node) for name, tree in MODULES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def is_named_sql(node):
    """A constant, a choice between constants, or what a function named `…_sql` composes."""
    if isinstance(node, ast.IfExp):
        return is_named_sql(node.body) and is_named_sql(node.orelse)
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).endswith("_sql")
    return isinstance(node, ast.Name) and node.id.isupper()


def test_each_table_has_one_writer():
    tables = set(re.findall(r"CREATE TABLE (\w+)", SCHEMA)) - {"oldest_compatible"}
    writers = defaultdict(set)
    for module, constant in nodes(ast.Constant):
        for table in WRITE.findall(str(constant.value)):
            writers[table].add(module)
    for module, call in nodes(ast.Call):
        if ast.unparse(call.func) == "TextColumns":
            writers[call.args[0].value].add(module)
    assert {table: sorted(writers[table]) for table in tables if len(writers[table]) != 1} == {}
    assert writers["sessions"] == {"sessions/store.py"}


def test_every_query_has_a_name():
    queries = []
    for module, call in nodes(ast.Call):
        receiver, _, method = ast.unparse(call.func).rpartition(".")
        if receiver.endswith("tx") and method in SQL_ARGUMENT:
            queries.append((module, call.args[SQL_ARGUMENT[method]]))
    assert len(queries) > 100
    assert [f"{module}:{sql.lineno}" for module, sql in queries if not is_named_sql(sql)] == []


def test_sql_is_composed_only_of_literal_fragments():
    # A `Selection` and the walk over sessions are given conditions, which are checked where they are passed.
    passed_on = {"selection.sql", "condition"}
    fragments = [
        (module, part.value)
        for module, string in nodes(ast.JoinedStr)
        if module != "db/text_columns.py" and LOOKS_LIKE_SQL.search(ast.unparse(string))
        for part in string.values
        if isinstance(part, ast.FormattedValue) and ast.unparse(part.value) not in passed_on
    ]
    for module, call in nodes(ast.Call):
        name = ast.unparse(call.func)
        filters_arrays = name == "np.where" or module.startswith("search/keyword/")
        if name.endswith(".where") and not filters_arrays:
            fragments.append((module, call.args[0]))
        elif name == "for_each_session":
            fragments += [(module, condition) for condition in call.args[2:]]
    assert len(fragments) > 100
    assert [f"{module}:{part.lineno}" for module, part in fragments if not is_named_sql(part)] == []


def test_rows_do_not_leave_the_module_that_queried_them():
    """Every function is annotated, so one that passed a row on would have to import its type."""
    importers = {module for module, alias in nodes(ast.alias) if alias.name in ("Row", "asyncpg")}
    assert importers == {"db/pool.py"}
