"""The stdio MCP server that agents start, which relays their tool calls to the Kapacitor server."""
