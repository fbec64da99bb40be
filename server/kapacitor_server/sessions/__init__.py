"""Sessions with their streams and events: the typed values, the writers of their tables, and ways to read them."""
