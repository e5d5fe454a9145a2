"""From bytes to text, as a browser does it."""

import codecs

import chardetng_py  # type: ignore[import-untyped]
import webencodings  # type: ignore[import-untyped]


def decode(raw: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Returns the text and Python's name for its encoding, which is detected unless it is given."""
    name = encoding or chardetng_py.detect(raw, allow_utf8=True)
    text, used = webencodings.decode(raw, webencodings.lookup(name) or webencodings.Encoding(name, codecs.lookup(name)))
    return text, used.codec_info.name
