"""One file for each agent, holding all that is particular to it. `registry` lists them."""
