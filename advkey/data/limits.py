"""The most that an import accepts. Each is checked before memory is spent on it."""

from advkey.errors import AdvkeyError

MAX_SIDE = 1024
MAX_CLASSES = 1000
MAX_OUTPUTS = 1024  # of a network: bits in a label, or an imported model's classes
MAX_IMAGES = 10_000_000
MAX_SOURCE_PIXELS = 80_000_000
MAX_UNSTREAMED_BYTES = 1 << 30
CHUNK_BYTES = 8 << 20


def check_size(size: tuple[int, int]) -> None:
    if not all(1 <= side <= MAX_SIDE for side in size):
        raise AdvkeyError(
            f"A size of {size[0]}x{size[1]} is out of range. "
            f"Pass --size with 1 to {MAX_SIDE} pixels a side."
        )


def check_source_size(name: object, height: int, width: int) -> None:
    if min(height, width) < 1 or height * width > MAX_SOURCE_PIXELS:
        raise AdvkeyError(
            f"{name} claims a size of {height}x{width}, but an image may have 1 to "
            f"{MAX_SOURCE_PIXELS:,} pixels. Shrink it, or replace the file if it is damaged."
        )


def check_count(name: object, count: int) -> None:
    if not 1 <= count <= MAX_IMAGES:
        raise AdvkeyError(
            f"{name} claims {count:,} entries, but 1 to {MAX_IMAGES:,} are allowed. "
            "Use a subset, or replace the file if it is empty or damaged."
        )


def images_per_chunk(bytes_per_image: int) -> int:
    return max(1, CHUNK_BYTES // bytes_per_image)
