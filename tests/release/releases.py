"""The releases that the working tree must stay compatible with, and how each is built from git history."""

import io
import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tests.support.servers import ROOT

RELEASES = {
    "0.1.0": "b8b90118f99035ac0090b5248726b96e604077db",
}

CACHE = ROOT / ".tools" / "releases"


@dataclass(frozen=True)
class Release:
    source: Path

    @property
    def programs(self):
        """The folder that holds its `kapacitor`, `kapacitor-server` and `python`."""
        return self.source / ".venv" / "bin"


def build_release(commit):
    release = Release(CACHE / commit)
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "build.lock"):
        if not release.source.exists():
            _unpack(commit, release.source)
        _install_locked_dependencies(release)
    return release


def _unpack(commit, folder):
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        raise LookupError(
            f"The released commit {commit} is not in this checkout's history. "
            f"If the clone is shallow, run: git fetch --unshallow\n{archive.stderr.decode()}"
        )
    # The folder gets its name last, so that an interrupted run leaves nothing that looks complete.
    draft = folder.with_suffix(".draft")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(draft, filter="data")
    draft.rename(folder)


def _install_locked_dependencies(release):
    command = [ROOT / "scripts" / "uv", "sync", "--quiet", "--frozen", "--no-dev", "--all-extras"]
    environment = os.environ | {"UV_PROJECT_ENVIRONMENT": str(release.programs.parent), "UV_PYTHON": sys.executable}
    subprocess.run(command, cwd=release.source, env=environment, check=True)
