"""Search: a query becomes a plan, the engines rank matches for it, and those become hits with their coverage."""
