"""Replaces the code of loaded functions, so that a candidate needs no new import and collection."""

import __future__

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from types import FunctionType

from bugforge_env.harness.worker.code_objects import walk_code
from bugforge_env.harness.worker.project_protocol import HotPatch


class HotPatcher:
    def __init__(self, copy_directory: str) -> None:
        self._copy_prefix = copy_directory + os.sep
        self._functions_by_file: dict[str, dict[FunctionType, None]] = {}
        self._index_functions()

    def _index_functions(self) -> None:
        for value in gc.get_objects():
            if type(value) is FunctionType and value.__code__.co_filename.startswith(self._copy_prefix):
                self._functions_by_file.setdefault(value.__code__.co_filename, {})[value] = None

    def import_modules(self, hot_patches: list[HotPatch]) -> None:
        """Import the patched modules that the collection did not import."""
        for file in {self._copy_prefix + hot_patch.path for hot_patch in hot_patches} - self._functions_by_file.keys():
            self._functions_by_file[file] = {}
            root = max(
                (directory for directory in sys.path if file.startswith(directory + os.sep)), key=len, default=""
            )
            with suppress(Exception):
                import_module(file[len(root) + 1 : -len(".py")].replace(os.sep, ".").removesuffix(".__init__"))
            self._index_functions()

    def apply_patch(self, hot_patch: HotPatch) -> bool:
        """Return False if `hot_patch` cannot be applied without importing the module again."""
        file = self._copy_prefix + hot_patch.path
        functions = [
            function
            for function in self._functions_by_file[file]
            if hot_patch.first_line <= function.__code__.co_firstlineno <= hot_patch.last_line
        ]
        if not any(function.__code__.co_name == hot_patch.name for function in functions):
            return False
        flags = functions[0].__code__.co_flags & __future__.annotations.compiler_flag
        try:
            _module_code, *codes = walk_code(compile(hot_patch.text, file, "exec", flags, dont_inherit=True))
            for function in functions:
                old_code = function.__code__
                matching = [code for code in codes if code.co_name == old_code.co_name]
                if len(matching) > 1:
                    matching = [code for code in matching if code.co_firstlineno == old_code.co_firstlineno]
                if len(matching) == 1:
                    function.__code__ = matching[0]
                elif old_code.co_name == hot_patch.name:
                    return False
        except (SyntaxError, ValueError):  # ValueError: the new code has other closure variables
            return False
        return True
