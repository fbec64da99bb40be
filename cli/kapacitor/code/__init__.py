"""From code to the sessions that wrote it. Git runs here, and only hashes of lines go to the server."""
