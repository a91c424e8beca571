"""Experiments written as TOML, and their runner."""
