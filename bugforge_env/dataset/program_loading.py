"""Loads correct programs and checks them against their own tests."""

import os
from collections.abc import Callable
from contextlib import nullcontext

from bugforge_env.dataset.programs import CorrectProgram, locate_programs, log_invalid_program
from bugforge_env.dataset.registry import BUILTIN
from bugforge_env.dataset.splits import filter_by_split
from bugforge_env.dataset.validity import check_reference
from bugforge_env.errors import InvalidTaskError
from bugforge_env.harness import Harness


def load_programs(
    source: str | os.PathLike[str] = BUILTIN,
    split: str | None = None,
    *,
    harness: Harness | None = None,
    on_invalid: Callable[[InvalidTaskError], object] = log_invalid_program,
) -> list[CorrectProgram]:
    """Return the programs of `source` that pass their own tests.

    Args:
        source: "builtin", or the path of a file or directory of programs.
        split: "train", "validation" or "test". None selects all programs.
        harness: Runs the tests. By default a temporary one is created.
        on_invalid: Called with the error for each program that fails its tests. The default logs a warning.

    Raises:
        InputError: If `source` cannot be read or `split` is unknown.
    """
    from bugforge_env.dataset.program_files import read_programs  # pydantic is slow to import

    programs = filter_by_split(read_programs(locate_programs(source)), split)
    valid_programs = []
    with Harness() if harness is None else nullcontext(harness) as active_harness:
        for program in programs:
            try:
                check_reference(program.to_task(program.name, program.code), active_harness)
            except InvalidTaskError as error:
                on_invalid(error)
            else:
                valid_programs.append(program)
    return valid_programs
