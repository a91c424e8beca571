"""Artifacts on disk: manifests, the cache and atomic writes."""
