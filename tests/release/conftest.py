import pytest

from tests.release.releases import RELEASES, build_release


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    return build_release(RELEASES[request.param])
