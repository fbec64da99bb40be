"""Talking to the server: HTTP, logging in and tokens."""
