"""Keeping the names and values of a user's model out of every file that may be shared."""
