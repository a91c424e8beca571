"""A short cut to Pillow's decoder for small PNG files with nothing in them but 8-bit pixels.

For a thumbnail, `Image.open` costs twice what decoding does. Whatever is unusual or damaged gives
None here and takes the ordinary route, so this changes only the speed.
"""

import os
import struct
import zlib
from typing import NamedTuple

from PIL import Image

_MAX_FILE_BYTES = 1 << 16
_MAX_SIDE = 512
_START = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_HEADER = struct.Struct(">16xII5s")
# Bit depth, colour type, compression, filter and interlacing.
_MODES = {b"\x08\0\0\0\0": "L", b"\x08\x02\0\0\0": "RGB"}
_CHUNKS_WITHOUT_EFFECT = {b"IHDR", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"bKGD", b"tIME"}


class PlainPng(NamedTuple):
    mode: str
    size: tuple[int, int]
    deflated: bytes

    def decode(self) -> Image.Image | None:
        try:
            return Image.frombytes(self.mode, self.size, self.deflated, "zip", self.mode)
        except ValueError:
            return None


def plain_png(image: object) -> PlainPng | None:
    data = _contents(image)
    if not (data.startswith(_START) and data.endswith(_END) and len(data) > _HEADER.size):
        return None
    width, height, coding = _HEADER.unpack_from(data)
    if coding not in _MODES or not (0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE):
        return None
    deflated = b""
    at = 8
    while at < len(data) - len(_END):
        end = at + 8 + int.from_bytes(data[at : at + 4])
        chunk = data[at + 4 : end]
        if zlib.crc32(chunk).to_bytes(4) != data[end : end + 4]:
            return None
        if chunk[:4] == b"IDAT":
            deflated += chunk[4:]
        elif chunk[:4] not in _CHUNKS_WITHOUT_EFFECT:
            return None
        at = end + 4
    return PlainPng(_MODES[coding], (width, height), deflated)


def _contents(image: object) -> bytes:
    if isinstance(image, bytes):
        return image[:_MAX_FILE_BYTES]
    if not isinstance(image, str) or image[-4:].lower() != ".png":
        return b""
    try:
        descriptor = os.open(image, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            return os.read(descriptor, _MAX_FILE_BYTES)
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return b""
