"""A file a stage, with its config and cache key. A cache hit imports no torch."""
