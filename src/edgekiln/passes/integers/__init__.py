"""Passes that take a quantised graph's integer ops down to a target's instructions."""
