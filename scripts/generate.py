"""Writes the files that are derived from the code. With --check, fails if any is stale."""

import json
import sys
from pathlib import Path

import click

from kapacitor.commands.main import cli as client_cli
from kapacitor.mcp.local_toolsets import with_local_tools
from kapacitor_server.commands.main import cli as server_cli
from kapacitor_server.mcp.tools import manifest
from kapacitor_server.settings import Settings

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by `make generate`. Change the code, not this page. -->"


def help_pages(command: click.Command, name: str, parent: click.Context | None = None) -> list[str]:
    ctx = click.Context(command, parent, name, terminal_width=100, max_content_width=100)
    level = "#" * min(len(ctx.command_path.split()) + 1, 4)
    pages = [f"{level} {ctx.command_path}\n\n```text\n{command.get_help(ctx)}\n```"]
    if isinstance(command, click.Group):
        for child_name in command.list_commands(ctx):
            child = command.get_command(ctx, child_name)
            pages += help_pages(child, child_name, ctx) if child and not child.hidden else []
    return pages


def commands_page() -> str:
    pages = [*help_pages(client_cli, "kapacitor"), *help_pages(server_cli, "kapacitor-server")]
    return "\n\n".join(["# Commands", NOTICE, *pages]) + "\n"


def settings_page() -> str:
    lines = ["# Server settings", "", NOTICE, "", "| Variable | Default | Meaning |", "|---|---|---|"]
    for name, field in Settings.model_fields.items():
        default = "" if field.default_factory or field.default in (None, "") else f"`{field.default}`"
        lines.append(f"| `KAPACITOR_{name.upper()}` | {default} | {field.description} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    files = {
        ROOT / "cli/kapacitor/mcp/toolsets.json": json.dumps(with_local_tools(manifest()), indent=2) + "\n",
        ROOT / "docs/commands.md": commands_page(),
        ROOT / "docs/settings.md": settings_page(),
    }
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    if stale and "--check" in sys.argv:
        sys.exit(f"Stale: {', '.join(path.name for path in stale)}. Run: make generate")
    for path in stale:
        path.write_text(files[path])


if __name__ == "__main__":
    main()
