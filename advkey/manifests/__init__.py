"""A class for each kind of artifact, with its settings and details as typed records."""
