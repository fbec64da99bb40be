"""A generated tenant of ten million events, loaded straight into PostgreSQL."""
