"""Compiles a long program one definition at a time, so that an edit recompiles only the definition that it changes."""

from functools import lru_cache
from re import compile as compile_pattern
from types import CodeType

_MIN_SPLIT_CHARS = 600
_DEFINITION_START = compile_pattern(r"\n(?=def |class |async def |@)")
_FUTURE_FLAGS = 0x1FE0000


def compile_incrementally(code: str, filename: str, *, is_traced: bool) -> list[CodeType]:
    """Return code objects that are equivalent to `code` when executed in order. If in doubt, return only one."""
    if len(code) > _MIN_SPLIT_CHARS:
        try:
            return _compile_definitions(code, filename, is_traced)
        except SyntaxError:  # an error in `code`, or a split inside a string or brackets
            pass
    return [compile(code, filename, "exec", dont_inherit=True)]


def _compile_definitions(code: str, filename: str, is_traced: bool) -> list[CodeType]:
    chunks: list[CodeType] = []
    decorators, line_offset = "", 0
    for text in _DEFINITION_START.split(code):
        if text.startswith("@"):
            decorators += text + "\n"
            continue
        text, decorators = decorators + text, ""
        flags = chunks[0].co_flags & _FUTURE_FLAGS if chunks else 0
        chunks.append(_compile_chunk(text, line_offset, filename, flags, is_traced))
        line_offset += text.count("\n") + 1
    # Each chunk would replace the module annotations of the chunks before it.
    if decorators or sum("__annotate__" in chunk.co_names for chunk in chunks) > 1:
        raise SyntaxError
    return chunks


@lru_cache(maxsize=4096)
def _compile_chunk(text: str, line_offset: int, filename: str, flags: int, _is_traced: bool) -> CodeType:
    """`_is_traced` is only a cache key: whether a code object is traced is decided when it first runs."""
    chunk: CodeType = compile("\n" * line_offset + text, filename, "exec", flags, dont_inherit=True)
    return chunk
