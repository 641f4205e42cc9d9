"""Published models and a photo, for the demo and the benchmarks. The compiler uses none of it."""
