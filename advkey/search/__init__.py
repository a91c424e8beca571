"""Gradient and byte search under a given loss, for attacks and adversarial training alike."""
