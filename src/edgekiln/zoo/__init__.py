"""Published models and a photo, for the demo and the benchmarks. The compiler uses none of it."""

from pathlib import Path

DEMO_PHOTO = Path(__file__).with_name("chelsea.png")
