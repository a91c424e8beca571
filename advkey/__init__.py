"""Image classifiers protected by a secret key, and the attacks that judge them."""
