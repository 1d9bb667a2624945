"""The case, its encoding, and the files it is read from and written to."""
