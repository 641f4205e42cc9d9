"""Searches the scheduler's open choices for the answers that make one model fastest here."""

from edgekiln.tuner.session import Outcome, tune
from edgekiln.tuner.timing import Stopwatch

__all__ = ["Outcome", "Stopwatch", "tune"]
