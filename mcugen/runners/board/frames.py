"""The bytes of the serial protocol. firmware/harness.c is the other side."""

import zlib
from collections.abc import Iterator

FLAG, ESCAPE = b"\x7e", b"\x7d"
_ESCAPED_FLAG, _ESCAPED_ESCAPE = b"\x7d\x5e", b"\x7d\x5d"


def encode(body: bytes) -> bytes:
    checked = body + zlib.crc32(body).to_bytes(4, "little")
    return FLAG + checked.replace(ESCAPE, _ESCAPED_ESCAPE).replace(FLAG, _ESCAPED_FLAG) + FLAG


def decode(piece: bytes) -> bytes | None:
    """The body of what stood between two flags, or None if it is not a whole frame."""
    checked = piece.replace(_ESCAPED_FLAG, FLAG).replace(_ESCAPED_ESCAPE, ESCAPE)
    body = checked[:-4]
    return body if body and zlib.crc32(body).to_bytes(4, "little") == checked[-4:] else None


class Splitter:
    """Cuts a stream at its flags. However long a flag takes to come, it keeps at most `longest` bytes."""

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self.rest = bytearray()

    def feed(self, received: bytes) -> Iterator[bytes]:
        *ends, start = received.split(FLAG)
        pieces = []
        for end in ends:
            pieces.append(bytes(self.rest + end))
            self.rest.clear()
        self.rest += start
        del self.rest[: -self.longest]
        return filter(None, pieces)
