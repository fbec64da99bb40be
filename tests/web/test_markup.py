import pytest
from markupsafe import escape

from kapacitor_server.web.markup import markdown


@pytest.mark.parametrize(
    "text",
    [
        "edit __init__.py and pkg/__main__.py",
        "if __name__ is __main__, call _setup or type_",
        "src/*.py and tests/*.py",
        "*.py, *.js and test_*",
        "*_test.go or build*",
        "src/**/*.ts and lib/**/*.ts",
        "**/node_modules/** and **/dist/**",
        "f(*args, **kwargs) and g(*args, **kwargs)",
        "2*3*4 and 2**8 or 2**16",
        "count(*) and sum(*)",
        ".*foo.* and a.*b.*c",
        "*/5 and /* a comment */",
        "'*' or '*'",
    ],
)
def test_names_globs_and_formulas_keep_every_character(text):
    assert markdown(text) == f"<p>{escape(text)}</p>\n".replace("&#39;", "'")


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**Note:** do *not* (*ever*).", "<strong>Note:</strong> do <em>not</em> (<em>ever</em>)."),
        ("***both*** and *`code`*", "<em><strong>both</strong></em> and <em><code>code</code></em>"),
        ("**__init__.py** and **.env**", "<strong>__init__.py</strong> and <strong>.env</strong>"),
        ("**docs/** or **/api/users**", "<strong>docs/</strong> or <strong>/api/users</strong>"),
        ("**keep src/*.py and a/**/b**", "<strong>keep src/*.py and a/**/b</strong>"),
        ("**on**/**off**", "<strong>on</strong>/<strong>off</strong>"),
        ("これは**大事**です", "これは<strong>大事</strong>です"),
    ],
)
def test_emphasis_around_words_still_works(text, html):
    assert markdown(text) == f"<p>{html}</p>\n"
