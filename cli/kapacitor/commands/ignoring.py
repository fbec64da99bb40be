"""`ignore`."""

from pathlib import Path

import click

from kapacitor.capture.exclusions import listed, set_ignored
from kapacitor.commands.output import say


@click.command()
@click.argument("path", type=click.Path(path_type=Path), required=False)
@click.option("--remove", is_flag=True, help="Record there again.")
@click.option("--list", "only_list", is_flag=True, help="List the ignored folders, as with no PATH.")
def ignore(path: Path | None, remove: bool, only_list: bool) -> None:
    """Never upload sessions that work in or under a folder, at any turn."""
    if only_list or not path:
        say("\n".join(listed("ignored_paths")) or "No folder is ignored.")
        return
    folder = str(path.expanduser().resolve())
    set_ignored(folder, not remove)
    if remove:
        say(f"No longer ignoring {folder}.")
    else:
        say(f"Ignoring {folder}. What is already stored stays until you delete it.")
