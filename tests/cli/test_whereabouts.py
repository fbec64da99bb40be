"""Commands act on the session that the person means, wherever it went, and say only what happened."""

import json
import shutil
import uuid

import pytest

from tests.support.transcripts import claude_records


@pytest.fixture
def admin(team):
    return team.member("root", role="admin")


def sees(person, session):
    return person.http.get(f"/api/sessions/{session}/summary").is_success


class Laptop:
    """One machine, with a profile for each of several logins."""

    def __init__(self, **logins):
        self.person = next(iter(logins.values()))
        self.state = self.person.home / ".config/kapacitor"
        self.state.mkdir(parents=True)
        self.logins = {}
        for profile, person in logins.items():
            me = {"username": person.username, "tenant": person.get("/me")["tenant"]}
            self.logins[profile] = {"server_url": person.url, "access_token": person.token, **me}
        profiles = {profile: {"server_url": person.url} for profile, person in logins.items()}
        (self.state / "config.json").write_text(json.dumps({"profiles": profiles}))
        self.keep_logins(*logins)

    def keep_logins(self, *profiles):
        (self.state / "tokens.json").write_text(json.dumps({name: self.logins[name] for name in profiles}))

    def cli(self, profile, *arguments, **options):
        return self.person.cli("--profile", profile, *arguments, logged_in=False, **options)

    def import_session(self, *profiles):
        path = self.person.write_transcript(claude_records("about petrels"))
        for profile in profiles:
            self.cli(profile, "import", "--all", "--yes", "--visibility", "org")
        return path.stem


@pytest.fixture
def elsewhere(operator, tmp_path):
    return operator.team(tmp_path)


@pytest.fixture
def laptop(ada, elsewhere):
    return Laptop(work=ada, club=elsewhere.member("ada"))


def test_narrowing_reaches_every_destination_and_sharing_only_one(laptop, bob, elsewhere):
    cleo = elsewhere.member("cleo")
    session = laptop.import_session("work", "club")
    assert sees(bob, session) and sees(cleo, session)
    assert laptop.cli("club", "unshare", session).stdout.count("Private") == 2
    assert not sees(bob, session) and not sees(cleo, session)
    laptop.cli("club", "share", session, "--org")
    assert not sees(bob, session) and sees(cleo, session)
    assert laptop.cli("work", "delete", session, "--yes").stdout.count("Erased from") == 2
    assert not sees(laptop.person, session) and not sees(cleo, session)


@pytest.mark.parametrize("command", ["hide", "disable"])
def test_a_session_with_no_record_is_found_through_the_other_logins(laptop, bob, command):
    session = laptop.import_session("work")
    shutil.rmtree(laptop.state / "sessions")
    assert sees(bob, session)
    assert "when it arrives" not in laptop.cli("club", command, session[:8]).stdout
    assert not sees(bob, session)


def test_a_destination_out_of_reach_is_named_and_its_erasure_waits(laptop, team, bob):
    session = laptop.import_session("work")
    laptop.keep_logins("club")
    hidden = laptop.cli("club", "hide", session, expect=2)
    assert hidden.stdout == "" and f"Not hidden on {bob.url} as ada@{team.slug}" in hidden.stderr
    disabled = laptop.cli("club", "disable", session).stdout
    assert "is queued" in disabled and "nothing of the session" not in disabled and sees(bob, session)
    laptop.keep_logins("club", "work")
    laptop.cli("club", "sync")
    assert not sees(bob, session)


def test_an_admin_erases_a_teammates_session_only_by_asking_for_that(ada, admin):
    session = ada.upload("about petrels", visibility="org")
    assert "ada's session" in admin.cli("disable", session, expect=2).stderr
    assert "Erase ada's session" in admin.cli("delete", session, stdin="n\n", expect=2).stdout
    admin.cli("hide", CLAUDE_CODE_SESSION_ID=session)
    assert "left as it is" in admin.cli("disable", CLAUDE_CODE_SESSION_ID=session).stdout
    assert sees(admin, session)
    assert admin.cli("delete", f"ada:{session}", "--yes").stdout == "Erased ada's session.\n"
    assert not sees(ada, session)


def test_an_id_that_two_members_uploaded_is_read_and_erased_alike(ada, bob, admin):
    session = ada.upload("from ada", visibility="org")
    own = admin.upload("from root", session_id=session)
    assert (admin.texts(session), admin.texts(f"ada:{session}")) == (["from root"], ["from ada"])
    assert bob.texts(session) == ["from ada"] and not sees(bob, f"root:{own}") and sees(admin, f"root:{own}")
    assert f'href="/sessions/ada:{session}"' in admin.browser.get(f"/sessions/{session}").text
    teammates_page = admin.browser.get(f"/sessions/ada:{session}").text
    assert "from root" not in teammates_page and f'"/sessions/{session}' not in teammates_page
    admin.api("DELETE", f"/sessions/{session}")
    assert admin.http.delete(f"/api/sessions/{session}").status_code == 404
    assert f"give ada:{session}" in admin.cli("delete", session, "--yes", expect=1).stderr
    assert not sees(admin, own) and ada.texts(session) == ["from ada"]


@pytest.mark.parametrize(
    ("stored", "default", "true", "false"),
    [("private", "public", "only you", "everyone"), ("org", "private", "everyone", "only you")],
)
def test_import_says_who_sees_a_stored_session(ada, stored, default, true, false):
    records = claude_records("about petrels")
    ada.upload(records=records, session_id=ada.write_transcript(records).stem, visibility=stored)
    ada.api("PUT", "/me/default-visibility", {"default_visibility": default})
    printed = ada.cli("import", "--all", "--yes").stdout
    assert printed.count(f"visible to {true}") == 2 and false not in printed


def test_visibilities_are_given_only_for_the_callers_own_sessions(operator, ada, bob, tmp_path):
    stored, deleted, awaited = ada.upload("petrel", visibility="org"), ada.upload("skua"), str(uuid.uuid4())
    ada.api("DELETE", f"/sessions/{deleted}")
    ada.http.put(f"/api/sessions/{awaited}/hidden", json={"hidden": True})
    asked = {"session_ids": [stored, deleted, awaited, "not an id"]}
    answer = ada.api("POST", "/me/session-visibilities", asked)["visibilities"]
    assert [answer[uuid.UUID(session).hex] for session in (stored, deleted, awaited)] == ["org", "deleted", "hidden"]
    assert bob.api("POST", "/me/session-visibilities", asked) == {"visibilities": {}}
    namesake_in_other_tenant = operator.team(tmp_path).member("ada")
    assert namesake_in_other_tenant.api("POST", "/me/session-visibilities", asked) == {"visibilities": {}}
