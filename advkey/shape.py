"""The shape of one image, which every layer of the package speaks of."""

Shape = tuple[int, int, int]  # channels, height, width
