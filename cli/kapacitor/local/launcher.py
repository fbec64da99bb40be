"""Where our own programs are, for commands that are pasted or run from elsewhere."""

import shlex
import shutil
import sys
import sysconfig
from pathlib import Path


def command_line(program: str = "kapacitor") -> list[str]:
    """Absolute, so that it works whatever the folder and the PATH."""
    for folder in (Path(sys.argv[0]).absolute().parent, Path(sysconfig.get_path("scripts"))):
        if (folder / program).is_file():
            return [str(folder / program)]
    return [sys.executable, "-m", program.replace("-", "_")]


def command_to_paste(program: str = "kapacitor") -> str:
    """The bare name if that will start the same program in another terminal, and otherwise its full path."""
    command = command_line(program)
    on_path = shutil.which(program)
    # A virtual environment's folder is on our PATH, but not on that of another terminal.
    if on_path and not Path(on_path).is_relative_to(sys.prefix) and Path(on_path).samefile(command[0]):
        return program
    return shlex.join(command)
