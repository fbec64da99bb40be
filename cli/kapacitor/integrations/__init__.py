"""Editing agents' config files: MCP entries, hooks, permissions and skills. A `Target` says what goes where."""
