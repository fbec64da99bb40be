"""Captured sessions that the server has not acknowledged yet.

Each job is a folder, `spool/<time>-<session>/`, that holds `job.json` and a copy of each of the session's files.
"""

import json
import os
import shutil
import time
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock

from kapacitor.capture.destinations import Destination
from kapacitor.contract.uploads import id_key
from kapacitor.local.state import state_dir, state_lock, state_path, write_atomically
from kapacitor.local.transcripts import LocalFile, LocalSession

_LOCKS_FOR_EACH_PURPOSE = 256


@dataclass
class Job:
    folder: Path
    session_id: str
    destination: Destination
    session: LocalSession | None = None
    """What to upload, with its files in `folder`. None for a job that erases the session."""
    error: str | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = json.loads((folder / "job.json").read_bytes())
        job = cls(folder, stored["session_id"], Destination(*stored["destination"]), error=stored.get("error"))
        if stored.get("session"):
            files = [_file_from_json(folder, file) for file in stored["files"]]
            job.session = LocalSession(**stored["session"], files=files)
        return job

    def save(self) -> None:
        session = dict(vars(self.session)) if self.session else {}
        files = session.pop("files", [])
        stored = {
            "session_id": self.session_id,
            "destination": self.destination,
            "session": session,
            "files": [_file_to_json(file) for file in files],
            "error": self.error,
        }
        write_atomically(self.folder / "job.json", json.dumps(stored).encode())

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _file_to_json(file: LocalFile) -> dict[str, Any]:
    return {
        "path": file.path.name,
        "agent_id": file.agent_id,
        "agent_type": file.agent_type,
        "description": file.description,
    }


def _file_from_json(folder: Path, stored: dict[str, Any]) -> LocalFile:
    return LocalFile(folder / stored["path"], stored["agent_id"], stored["agent_type"], stored["description"])


def session_lock(session_id: str, purpose: str) -> BaseFileLock:
    """Sessions share a fixed number of locks, so that lock files do not pile up."""
    number = sum(id_key(session_id).encode()) % _LOCKS_FOR_EACH_PURPOSE
    return state_lock(f"{purpose}-{number}")


def waiting_jobs(session_id: str | None = None) -> list[Job]:
    """One session's jobs, or all of them, oldest first."""
    wanted = id_key(session_id) if session_id else "*"
    jobs = []
    for path in sorted(state_dir().glob(f"spool/*-{wanted}/job.json")):
        try:
            jobs.append(Job.load(path.parent))
        except FileNotFoundError:  # another process has just sent it
            continue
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
    try:
        copies = [_keep(file, job.folder, number) for number, file in enumerate(session.files)]
        job.session = replace(session, files=copies)
        job.save()
    except BaseException:
        job.remove()
        raise


def _keep(file: LocalFile, folder: Path, number: int) -> LocalFile:
    """Puts the file's lines in the job's folder, and returns that copy."""
    if file.export:
        copy = folder / str(number)
        with copy.open("wb") as output:
            output.writelines(line + b"\n" for line in file.lines())
    else:
        copy = folder / f"{number}{file.path.suffix}"
        try:
            # A hard link costs nothing, follows what the agent appends and survives its deleting the file.
            os.link(file.path.resolve(), copy)
        except OSError:  # it is on another file system
            shutil.copyfile(file.path, copy)
    return replace(file, path=copy, export=None)


def drop_superseded(jobs: list[Job]) -> list[Job]:
    """Removes each of one session's jobs whose every line the newest also holds, and returns the rest.

    A job from before the file was rewritten is kept, so that the server gets both versions.
    """
    if not jobs:
        return []
    *earlier, newest = jobs
    newest_files = {file.agent_id: file for file in newest.session.files} if newest.session else {}
    kept = []
    for job in earlier:
        if job.session and all(_continues(newest_files.get(file.agent_id), file) for file in job.session.files):
            job.remove()
        else:
            kept.append(job)
    return [*kept, newest]


def _continues(newer: LocalFile | None, older: LocalFile) -> bool:
    """Whether the newer file begins with all of the older one's lines."""
    if newer is None:
        return False
    if newer.path.samefile(older.path):
        return True
    return all(old is None or old == new for old, new in zip_longest(older.lines(), newer.lines()))
