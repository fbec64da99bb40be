"""Every released command, flag, setting, route, tool and argument still exists, and accepts what it did."""

from pathlib import Path

import pytest

from tests.release.surfaces import assert_every_use_still_works, probe
from tests.support.servers import BIN, ROOT


@pytest.fixture(scope="module")
def released(release, tmp_path_factory):
    return probe(release.programs, "public_surface.py", tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return probe(BIN, "public_surface.py", tmp_path_factory.mktemp("home"))


def test_each_interpreter_runs_its_own_code(release, released, current):
    assert Path(released["package"]).is_relative_to(release.source)
    assert Path(current["package"]).is_relative_to(ROOT / "cli")


@pytest.mark.parametrize("kind", ["commands", "settings", "routes", "tools"])
def test_nothing_is_gone_or_narrowed(released, current, kind):
    assert_every_use_still_works(released[kind], current[kind])
