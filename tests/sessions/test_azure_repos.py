import pytest

from kapacitor.contract.recall import REPO_HEADER
from kapacitor.contract.repos import Repo, is_same_repo, parse_remote, repo_hash, spellings
from tests.support.people import make_checkout

CANONICAL = "fabrikam/Depot/_git/till"
OLD_SLUGS = {
    "https://fabrikam@dev.azure.com/fabrikam/Depot/_git/till": CANONICAL,
    "https://dev.azure.com/fabrikam/Depot/_git/_optimized/till": "fabrikam/Depot/_git/_optimized/till",
    "git@ssh.dev.azure.com:v3/fabrikam/Depot/till": "v3/fabrikam/Depot/till",
    "ssh://git@ssh.dev.azure.com:22/v3/fabrikam/Depot/till": "v3/fabrikam/Depot/till",
    "fabrikam@vs-ssh.visualstudio.com:v3/fabrikam/Depot/till": "v3/fabrikam/Depot/till",
    "https://fabrikam.visualstudio.com/Depot/_git/till": "Depot/_git/till",
    "https://fabrikam.visualstudio.com/DefaultCollection/Depot/_git/till": "DefaultCollection/Depot/_git/till",
    "ssh://fabrikam@vs-ssh.visualstudio.com:22/Depot/_ssh/till": "Depot/_ssh/till",
}


@pytest.mark.parametrize(("url", "old_slug"), OLD_SLUGS.items())
def test_every_url_of_a_repo_gives_one_identity_that_knows_its_old_slug(url, old_slug):
    assert parse_remote(url) == Repo("dev.azure.com", CANONICAL)
    assert old_slug in spellings(CANONICAL) and old_slug.lower() in map(str.lower, spellings(CANONICAL.lower()))
    assert is_same_repo(old_slug, CANONICAL) and not is_same_repo(old_slug, "fabrikam/Depot/_git/other")


def test_a_project_may_be_left_out_and_other_hosts_keep_their_paths():
    for url in ("https://dev.azure.com/fabrikam/_git/till", "https://fabrikam.visualstudio.com/_git/till"):
        assert parse_remote(url).slug == "fabrikam/till/_git/till"
    assert {"fabrikam/_git/till", "_git/till"} <= set(spellings("fabrikam/till/_git/till"))
    assert spellings("v3/fabrikam/Depot/till")[0] == CANONICAL
    assert parse_remote("git@gitlab.com:v3/a/b/c.git") == Repo("gitlab.com", "v3/a/b/c")
    assert spellings("acme/shop") == ["acme/shop"] and spellings("acme/web/shop") == ["acme/web/shop"]


def test_sessions_are_found_under_any_spelling_but_not_from_another_organisation(ada, bob, tmp_path):
    def upload(repo, host):
        return ada.upload("oil the sprocket", "ok", repo=repo, repo_host=host)

    ours = {
        upload(CANONICAL, "dev.azure.com"),
        upload("v3/fabrikam/Depot/till", "ssh.dev.azure.com"),
        upload("Depot/_git/till", "fabrikam.visualstudio.com"),
    }
    for name in (CANONICAL, "v3/fabrikam/Depot/till", "Depot/_git/till", repo_hash("v3/fabrikam/Depot/till")):
        assert set(ada.found("sprocket", repo=name)) == ours, name
        assert not bob.found("sprocket", repo=name)

    upload("v3/contoso/Depot/till", "ssh.dev.azure.com")
    upload("Depot/_git/till", "contoso.visualstudio.com")
    clone = make_checkout(tmp_path / "clone", "git@ssh.dev.azure.com:v3/fabrikam/Depot/till")
    assert set(ada.cli("find", "sprocket", "--ids", cwd=clone).stdout.split()) == ours


def test_memories_and_recaps_are_found_under_any_spelling(ada):
    slugs = (CANONICAL, "v3/fabrikam/Depot/till", "Depot/_git/till")
    for slug in (*slugs, "v3/fabrikam/Depot/other"):
        ada.upload(f"work in {slug}", "ok", repo=slug, repo_host="dev.azure.com")
        ada.tool("memory_memorize", {REPO_HEADER: slug}, content=f"Noted in {slug}")
    for slug in slugs:
        recalled = ada.tool("memory_recall", {REPO_HEADER: slug})["memories"]
        assert {memory["repo"] for memory in recalled} == set(slugs)
        assert ada.tool("memory_stats", {REPO_HEADER: slug})["total"] == 3
        assert len(ada.get(f"/repositories/{repo_hash(slug)}/recaps")) == 3


def test_a_file_imported_under_an_old_slug_is_not_imported_twice(ada):
    section = {"content": "Deploy on Tuesdays", "source": "NOTES.md#deploys"}
    answers = [ada.api("POST", "/memories", section | {"repo": slug}) for slug in ("v3/fabrikam/Depot/till", CANONICAL)]
    assert [answer["outcome"] for answer in answers] == ["stored", "unchanged"]
