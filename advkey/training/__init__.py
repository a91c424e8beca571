"""One training loop, and the schedules, augmentations and optimisers that it is given."""
