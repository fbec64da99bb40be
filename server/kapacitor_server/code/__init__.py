"""From the code to the sessions behind it: a file's history, where a branch stands, and reported states."""
