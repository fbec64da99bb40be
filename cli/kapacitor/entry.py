"""The `kapacitor` script. What agents run branches off before click is imported, as they wait for it."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from kapacitor import hook

        hook.run(sys.argv[2:])
    elif sys.argv[1:] in (["mcp", "sessions"], ["mcp", "memory"]):
        from kapacitor.mcp.proxy import serve

        serve(sys.argv[2])
    else:
        from kapacitor.commands.main import run

        run()
