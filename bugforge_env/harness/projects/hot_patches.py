"""Builds hot patches for the functions in which two versions of a file differ."""

from bugforge_env.analysis.diffs import DiffRange, diff_lines
from bugforge_env.analysis.functions import FunctionSpan, list_functions
from bugforge_env.harness.worker.project_protocol import HotPatch


def make_hot_patches(old: str, new: str, path: str) -> list[HotPatch] | None:
    """Return a hot patch for each function of the file `path` that differs between the versions `old` and `new`.

    Return None if they also differ outside function bodies.
    """
    new_lines, line_offset = new.split("\n"), 0
    spans: dict[FunctionSpan, tuple[int, int]] = {}
    for change in diff_lines(old, new):
        function = next((span for span in list_functions(old) if _is_in_body(change, span, new_lines)), None)
        if function is None:
            return None
        start = spans[function][0] if function in spans else function.header_line - 1 + line_offset
        line_offset = change.new_stop - change.old_stop
        spans[function] = start, function.last_line + line_offset
    return [_make_hot_patch(path, function, new_lines[start:stop]) for function, (start, stop) in spans.items()]


def _is_in_body(change: DiffRange, function: FunctionSpan, new_lines: list[str]) -> bool:
    if not (
        function.header_line < function.first_body_line <= change.old_start + 1
        and change.old_stop <= function.last_line
    ):
        return False
    # Lines added after the last line belong to the function only if they are indented.
    added = new_lines[change.new_start : change.new_stop]
    return change.old_start < function.last_line or all(line[:1].isspace() for line in added if line)


def _make_hot_patch(path: str, function: FunctionSpan, lines: list[str]) -> HotPatch:
    # A method is compiled inside its class, so that super() and name mangling work.
    block_header = [f"class {function.class_name}:" if function.class_name else "if 1:"] * lines[0][:1].isspace()
    text = "\n" * (function.header_line - 1 - len(block_header)) + "\n".join([*block_header, *lines, ""])
    return HotPatch(path, function.name, function.first_line, function.last_line, text)
