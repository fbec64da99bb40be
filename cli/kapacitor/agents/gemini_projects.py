"""Finds the project of a Gemini CLI chat folder that has no `.project_root`."""

import functools
import hashlib
from pathlib import Path

from kapacitor.local.config import load_config
from kapacitor.local.places import remembered_folders
from kapacitor.local.transcripts import read_json_object


@functools.cache
def project_of(chat_folder: Path) -> str | None:
    """Older versions named the folder by the SHA-256 of the project's path, so the paths that we know are tried."""
    home = chat_folder.parent.parent
    names = read_json_object(home / "projects.json").get("projects")
    names = names if isinstance(names, dict) else {}
    ignored = load_config().get("ignored_paths")
    known_paths = [
        *names,
        *read_json_object(home / "trustedFolders.json"),
        *remembered_folders(),
        *(map(str, ignored) if isinstance(ignored, list) else []),
    ]
    for path in known_paths:
        digest = hashlib.sha256(path.encode(errors="replace")).hexdigest()
        if chat_folder.name in (digest, names.get(path)):
            return path
    return None
