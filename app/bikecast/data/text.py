"""From bytes to text."""

from charset_normalizer import CharsetMatch, from_bytes

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def decoded(raw: bytes) -> CharsetMatch:
    """In the first of the encodings that fits. Latin-1 fits any bytes."""
    return min(from_bytes(raw, cp_isolation=_ENCODINGS, threshold=100), key=lambda it: _ENCODINGS.index(it.encoding))
