"""Back ends turn a scheduled graph into a package."""
