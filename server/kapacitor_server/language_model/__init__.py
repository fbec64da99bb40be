"""The operator's language model: calling it, who allows that, and how much."""
