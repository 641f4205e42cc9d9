"""From a user's arguments to a model that runs. Only what `edgekiln` exports is public."""
