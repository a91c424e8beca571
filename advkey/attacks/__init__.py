"""The judge, the levels of knowledge, a file an attack, and the audit."""
