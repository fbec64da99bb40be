"""Checks that programs written against a release keep working, and that what a release stored still opens.

Run them with `make test-release`. The files are named check_*.py so that `make test` does not collect them.
"""
