"""What client and server must compute alike. Pure, and standard library only, except for `redaction`."""
