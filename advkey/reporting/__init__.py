"""Metrics, tables and figures from evaluations. Nothing here imports torch."""
