"""Expected bounds and an engine's outcome, turned into a verdict."""
