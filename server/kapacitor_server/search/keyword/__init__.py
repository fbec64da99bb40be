"""The keyword engine and its index. Other packages use only `engine` and `indexing`."""
