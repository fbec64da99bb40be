import pytest

from kapacitor_server.text.bold import without_bold


@pytest.mark.parametrize("code", ["src/**/*.ts and lib/**/*.js", "f(**options) or g(**others)", "2 ** 8 and 2**9**2"])
def test_stars_in_code_stay(code):
    assert without_bold(f"**Cause:** {code}, in **`a.py`**.") == f"Cause: {code}, in `a.py`."


def test_a_title_and_a_gist_keep_a_glob(ada):
    ada.upload("Lint **only** src/**/*.ts from now on", "I changed the linter so that it reads src/**/*.ts.")
    (hit,) = ada.search("linter")["hits"]
    assert hit["title"] == "Lint only src/**/*.ts from now on"
    assert "src/**/*.ts" in hit["gist"]
