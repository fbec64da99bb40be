"""The engine that searches by meaning, and the vectors behind it."""
