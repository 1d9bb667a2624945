"""Reducers: each offers simpler versions of a case, and knows nothing of how they are tested."""
