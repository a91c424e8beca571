"""What an attacker may know. Each level includes those before it."""

LEVELS = ("nothing", "scheme", "queries", "weights", "key")
