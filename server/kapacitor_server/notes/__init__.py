"""Model-written notes on sessions: which sessions lack them, and writing them in the background."""
