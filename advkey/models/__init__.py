"""Classifiers at work: members and their rules, detectors, and imported models."""
