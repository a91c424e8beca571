"""Metrics, tables and charts from evaluations. Only `figures` imports torch."""
