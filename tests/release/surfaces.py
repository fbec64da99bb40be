"""Runs a probe under a release's interpreter and under ours, and compares what the two accept.

A surface maps each thing that can be used, such as a command or a function, to its parameters. A parameter may have:

    required            it cannot be left out
    choices             the only values that it takes
    minimum, maximum    its range
    forms               the ways in which it can be given, such as a flag, a string, or the second positional argument
"""

import json
import math
import subprocess
from pathlib import Path

from tests.support.servers import clean_environment

PROBES = Path(__file__).parent / "probes"


def probe(programs, script, home, stdin=""):
    # Isolated mode keeps the working directory off the path, so each interpreter imports only its own packages.
    command = [programs / "python", "-I", PROBES / script]
    done = subprocess.run(command, env=clean_environment(home), cwd=home, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_every_use_still_works(released, current):
    assert released, "The probe found nothing in the release."
    broken = list(broken_uses(released, current))
    assert not broken, "\n".join(broken)


def broken_uses(released, current):
    for name, parameters in released.items():
        if name not in current:
            yield f"{name} is gone"
        else:
            yield from (f"{name}: {complaint}" for complaint in _broken_parameters(parameters, current[name]))


def _broken_parameters(released, current):
    for name, parameter in current.items():
        if parameter.get("required") and not released.get(name, {}).get("required"):
            yield f"{name} has become required"
    for name, parameter in released.items():
        if name not in current:
            yield f"{name} is gone"
        else:
            yield from (f"{name} {complaint}" for complaint in _narrowings(parameter, current[name]))


def _narrowings(released, current):
    if "choices" in current and not ("choices" in released and set(released["choices"]) <= set(current["choices"])):
        yield "has fewer choices"
    raised_minimum = current.get("minimum", -math.inf) > released.get("minimum", -math.inf)
    lowered_maximum = current.get("maximum", math.inf) < released.get("maximum", math.inf)
    if raised_minimum or lowered_maximum:
        yield "has a narrower range"
    for form in released.get("forms", []):
        if form not in current.get("forms", []):
            yield f"can no longer be given as {form}"
