"""Measuring, comparing and describing models. Nothing here knows about terminals."""
