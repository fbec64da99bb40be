"""Lines in, events out. It asks `sessions` to store them and `search` to index them."""
