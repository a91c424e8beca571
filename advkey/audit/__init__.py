"""The audit: which attacks run, what each is given, and how their results are judged."""
