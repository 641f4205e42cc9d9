"""One package for each model format. All of a format's quirks end here."""
