"""Captured sessions that the server has not acknowledged yet, and the copies of their files."""

import json
import os
import shutil
import time
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

from filelock import FileLock

from kapacitor.capture.destinations import Destination
from kapacitor.contract.uploads import id_key
from kapacitor.local.state import state_dir, state_path, write_atomically
from kapacitor.local.transcripts import LocalFile, LocalSession


@dataclass
class Job:
    folder: Path
    session_id: str
    destination: Destination
    session: dict[str, Any] = field(default_factory=dict)
    """Empty for a job that erases the session."""
    files: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None

    def local_session(self) -> LocalSession:
        files = [LocalFile(**file | {"path": self.folder / file["path"]}) for file in self.files]
        return LocalSession(**self.session, files=files)

    def save(self) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "folder"}
        write_atomically(self.folder / "job.json", json.dumps(fields).encode())

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def session_lock(session_id: str, purpose: str) -> FileLock:
    """One of 256 for each purpose, so that lock files do not pile up."""
    return FileLock(state_path(f"locks/{purpose}-{sum(id_key(session_id).encode()) % 256}.lock"), mode=0o600)


def waiting_jobs(session_id: str | None = None) -> list[Job]:
    """Oldest first."""
    jobs = []
    for path in sorted(state_dir().glob(f"spool/*-{id_key(session_id) if session_id else '*'}/job.json")):
        try:
            fields = json.loads(path.read_bytes())
        except FileNotFoundError:  # another process has just sent it
            continue
        jobs.append(Job(path.parent, **fields | {"destination": Destination(*fields["destination"])}))
    return jobs


def _new_job(session_id: str, destination: Destination) -> Job:
    folder = state_path(f"spool/{time.time_ns()}-{id_key(session_id)}")
    folder.mkdir(mode=0o700)
    return Job(folder, session_id, destination)


def queue_erasure(session_id: str, destination: Destination) -> None:
    for job in waiting_jobs(session_id):
        job.remove()
    _new_job(session_id, destination).save()


def queue_upload(session: LocalSession, destination: Destination) -> None:
    job = _new_job(session.id, destination)
    job.session = {name: value for name, value in vars(session).items() if name != "files"}
    try:
        for number, file in enumerate(session.files):
            name = f"{number}{file.path.suffix if not file.export else ''}"
            _keep(file, job.folder / name)
            job.files.append(
                {
                    "path": name,
                    "agent_id": file.agent_id,
                    "agent_type": file.agent_type,
                    "description": file.description,
                }
            )
        job.save()
    except BaseException:
        job.remove()
        raise


def _keep(file: LocalFile, copy: Path) -> None:
    """A hard link costs nothing, follows what the agent appends and survives its deleting the file."""
    if not file.export:
        try:
            os.link(file.path.resolve(), copy)
        except OSError:  # another file system
            shutil.copyfile(file.path, copy)
        return
    with copy.open("wb") as output:
        output.writelines(line + b"\n" for line in file.lines())


def drop_superseded(jobs: list[Job]) -> list[Job]:
    """Removes each job of one session whose every line the newest also holds. An earlier version is kept."""
    newest = {file.agent_id: file for file in jobs[-1].local_session().files} if jobs and jobs[-1].session else {}
    kept = []
    for job in jobs[:-1]:
        if job.session and all(_continues(newest.get(file.agent_id), file) for file in job.local_session().files):
            job.remove()
        else:
            kept.append(job)
    return kept + jobs[-1:]


def _continues(newer: LocalFile | None, older: LocalFile) -> bool:
    if newer is None:
        return False
    return newer.path.samefile(older.path) or all(
        old in (None, new) for old, new in zip_longest(older.lines(), newer.lines())
    )
