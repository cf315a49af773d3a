"""Decoding JPEG files, and telling those that lack pixels from those that are merely odd.

libjpeg fills in what is missing and only warns, as it does about harmless things.
"""

import hashlib
import io
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

END_MARKER = b"\xff\xd9"
# libjpeg's warnings that mean lost pixels, from its jerror.h.
_LOSSES = ("premature end of data segment", "instead of RST", "bad Huffman", "bad arithmetic")
# Arbitrary coded data, with each of the eight restart markers that a decoder may be waiting for.
_FILLER = b"".join(
    hashlib.shake_128(marker).digest(128).replace(b"\xff", b"") + marker
    for marker in (bytes([0xFF, 0xD0 + number]) for number in range(8))
)
_PADDING = bytes(16)


def decode_jpeg(content: bytes, grey: bool, least_side: int = 0) -> NDArray[Any]:
    """Decodes a JPEG as stored, to grey (H, W) or RGB (H, W, 3). Lost pixels raise `ValueError`.

    With `least_side`, the image may be reduced as far as that side, which is quicker.
    """
    mode = "GRAY" if grey else "RGB"
    try:
        pixels = simplejpeg.decode_jpeg(content, mode, min_height=least_side, min_width=least_side)
    except ValueError as warning:
        if any(loss in str(warning) for loss in _LOSSES):
            raise
        return _decode_odd(content, grey)
    return pixels[..., 0] if grey else pixels


def _decode_odd(content: bytes, grey: bool) -> NDArray[Any]:
    """Decodes a file whose first warning was harmless, and so may hide a later, serious one.

    A decoder that has all the pixels reads no further, so more data cannot change its result.
    """
    file = io.BytesIO(content)
    JpegImageFile(file)  # reads up to the first scan, past a thumbnail and its end marker
    end = content.find(END_MARKER, file.tell())
    if end < 0 and content.endswith(_PADDING):  # the rest of an unfinished download
        content = content.rstrip(b"\0") + b"\0"
    coded = (content if end < 0 else content[:end]).rstrip(b"\xff")
    mode = "L" if grey else "RGB"
    pixels = np.array(JpegImageFile(io.BytesIO(coded + END_MARKER)).convert(mode))
    continued = np.array(JpegImageFile(io.BytesIO(coded + _FILLER + END_MARKER)).convert(mode))
    if not np.array_equal(pixels, continued):
        raise ValueError("the data ends before the last pixel")
    return pixels
