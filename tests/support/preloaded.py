"""Runs `kapacitor-server` in processes that are forked with its modules loaded, which saves seconds on each start."""

import multiprocessing
import os
import subprocess
import sys

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["kapacitor_server.commands.main", "kapacitor_server.app", "uvicorn", __name__])


def _run(arguments, environment, folder, streams):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for number, (path, mode) in enumerate(zip(streams, ("rb", "ab", "ab"), strict=True)):
        with open(path, mode) as stream:
            os.dup2(stream.fileno(), number)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.argv = ["kapacitor-server", *arguments]
    from kapacitor_server.entry import main

    main()


class PreloadedProcess:
    """The part of `subprocess.Popen` that tests use. `streams` are the files for stdin, stdout and stderr."""

    def __init__(self, arguments, environment, folder, streams):
        self._process = _forks.Process(target=_run, args=(arguments, environment, folder, streams))
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("kapacitor-server", timeout)
        return self.poll()
