"""An installation that starts as a release and is upgraded in place, and the people and machines that use it."""

import json
import os
import shlex
import subprocess
from contextlib import contextmanager

from tests.support.people import Person
from tests.support.servers import BIN, Server, clean_environment


class Installation:
    """The programs keep their path across the upgrade, as they do with pip or uv."""

    def __init__(self, folder, release):
        self.folder = folder
        self.programs = folder / "bin"
        self.programs.symlink_to(release.programs)

    def upgrade(self):
        self.programs.unlink()
        self.programs.symlink_to(BIN)

    def server(self, **settings):
        return Server(self.folder, program=self.programs / "kapacitor-server", **settings)


class Machine:
    """A home folder in which someone runs the `kapacitor` of a given folder of programs."""

    def __init__(self, programs, home, **variables):
        self.programs = programs
        self.home = home
        self.environment = clean_environment(home, PATH=f"{programs}:{os.environ['PATH']}", **variables)
        self._inherited_files = []
        home.mkdir(parents=True, exist_ok=True)

    @classmethod
    def of(cls, person, programs):
        return cls(programs, person.home, KAPACITOR_URL=person.url, KAPACITOR_TOKEN=person.token)

    def run(self, command, stdin="", cwd=None, expect=0):
        """Returns what the command printed."""
        done = subprocess.run(
            list(map(str, command)),
            env=self.environment,
            cwd=cwd or self.home,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
            pass_fds=self._inherited_files,
        )
        assert done.returncode == expect, f"{shlex.join(done.args)}\n{done.stdout}{done.stderr}"
        return done.stdout

    def cli(self, *arguments, **keywords):
        return self.run([self.programs / "kapacitor", *arguments], **keywords)

    def cli_json(self, *arguments, **keywords):
        return json.loads(self.cli(*arguments, "--json", **keywords))

    def log_in_with_token(self, person):
        self.cli("login", "--token", "--server-url", person.url, stdin=person.token)

    def log_in_with_oauth(self, person):
        command = [self.programs / "kapacitor", "login", "--device", "--server-url", person.url]
        with subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as login:
            address = next(line.strip() for line in login.stdout if line.strip().startswith("http"))
            person.browser.submit(person.browser.get(address), decision="approve")
            output = login.stdout.read()
        assert login.returncode == 0, output

    @contextmanager
    def waiting_for_detached_processes(self):
        """Ends only once the processes that hooks left behind have ended.

        Each of them inherits one end of a pipe, so reading the other end returns when the last one is gone.
        """
        reading_end, writing_end = os.pipe()
        self._inherited_files = [writing_end]
        with open(reading_end, "rb") as pipe:
            try:
                yield
            finally:
                self._inherited_files = []
                os.close(writing_end)
            pipe.read()


def operate(server, *arguments):
    """Runs a server command that must succeed, and returns what it printed."""
    done = server.command(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def add_member(server, tenant, username, *options):
    operate(server, "member", "add", tenant, username, *options)
    token = operate(server, "token", "create", tenant, username)
    return Person(server.url, token, username, server.home / f"{tenant}-{username}")


def add_tenant_with_member(server, tenant, username):
    operate(server, "tenant", "create", tenant)
    return add_member(server, tenant, username)
