"""Bodies that come compressed although we ask for them plain."""

import zlib
from collections.abc import Iterator

from glmstream.core import excerpt

_PIECE = 2**16
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Inflater:
    """Expands a body a piece at a time, so that the limits apply before the memory is taken."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._zlib = zlib.decompressobj(_GZIP_OR_ZLIB)

    def pieces(self, data: bytes) -> Iterator[bytes]:
        """What `data` holds. Raises `zlib.error` if that cannot be told."""
        if self._encoding not in ("gzip", "x-gzip", "deflate"):
            raise zlib.error(f"Content-Encoding is {excerpt(self._encoding, 40)}, unasked")
        while True:
            if self._zlib.eof:  # A gzip body may be several, end to end.
                data = self._zlib.unused_data + data
                self._zlib = zlib.decompressobj(_GZIP_OR_ZLIB)
            piece = self._zlib.decompress(data, _PIECE)
            data = b"" if self._zlib.eof else self._zlib.unconsumed_tail
            if piece:
                yield piece
            elif not self._zlib.eof:
                return
