"""`ignore`."""

from pathlib import Path

import click

from kapacitor.capture.exclusions import Exclusions, listed, set_ignored
from kapacitor.commands.output import say
from kapacitor.errors import CliError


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
    still_ignored = Exclusions.load().cover_folder(folder)
    if remove and still_ignored:
        raise CliError(f"{folder} is still ignored, as a folder that holds it is. See: kapacitor ignore --list")
    if remove:
        say(f"No longer ignoring {folder}.")
    else:
        say(f"Ignoring {folder}. What is already stored stays until you delete it.")
