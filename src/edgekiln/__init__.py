"""A tensor compiler for edge inference."""

__version__ = "0.1.0"
