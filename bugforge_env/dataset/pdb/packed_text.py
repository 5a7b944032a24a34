"""LiveCodeBench's packed text: a string that was pickled, compressed with zlib and encoded in base64."""

import base64
import pickletools
import zlib

MAX_UNPACKED_BYTES = 512 << 20

_FRAMING_OPCODES = {"PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT", "STOP"}
_STRING_OPCODES = {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}


def unpack_text(packed: str) -> str:
    """Return the string in `packed`. The pickle is only disassembled, never executed.

    Raises:
        ValueError: If `packed` holds anything else, or decompresses to `MAX_UNPACKED_BYTES` or more.
    """
    decompressor = zlib.decompressobj()
    try:
        data = decompressor.decompress(base64.b64decode(packed), MAX_UNPACKED_BYTES)
    except ValueError, zlib.error:
        raise ValueError("is neither a JSON list nor compressed text in base64") from None
    if len(data) == MAX_UNPACKED_BYTES:
        raise ValueError(f"decompresses to more than the limit of {MAX_UNPACKED_BYTES >> 20} MB")
    if not decompressor.eof:
        raise ValueError("is truncated compressed text")
    operations = (
        (opcode.name, value) for opcode, value, _ in pickletools.genops(data) if opcode.name not in _FRAMING_OPCODES
    )
    try:
        (name, text), next_operation = next(operations), next(operations, None)
    except ValueError, StopIteration:
        raise ValueError("holds no pickled string") from None
    if name not in _STRING_OPCODES or next_operation:
        raise ValueError("holds a pickle of something other than one string, and pickles are never run")
    return str(text)
