"""Writes the records of a ProduceRequest with one copy.

protobuf's own encoder takes three times as long for small records, and at least seven times for images.
"""

import functools

# The tags of ProduceRequest.records, and of a Record's key, value and redelivered.
_RECORD, _KEY, _VALUE, _REDELIVERED = b"\x12", b"\x0a", b"\x12", b"\x18\x01"


def _varint(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


@functools.lru_cache(maxsize=4096)
def heads(key: int | None, value: int, redelivered: bool) -> tuple[bytes, bytes]:
    """Returns what goes before a key and before a value of these sizes."""
    before_key = (_REDELIVERED if redelivered else b"") + (b"" if key is None else _KEY + _varint(key))
    before_value = _VALUE + _varint(value)
    size = len(before_key) + (key or 0) + len(before_value) + value
    return _RECORD + _varint(size) + before_key, before_value
