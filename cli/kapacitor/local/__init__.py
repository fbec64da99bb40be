"""This machine: settings, state, processes, the checkout and transcript files. It knows no agent and no server."""
