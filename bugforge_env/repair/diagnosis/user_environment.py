"""The resources that the user's own Python process can access, and the sandbox cannot."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from glob import escape, iglob
from pathlib import Path
from typing import Self

from bugforge_env.harness.report import ResourceAccess
from bugforge_env.harness.worker import obstacles


@dataclass(frozen=True, slots=True)
class UserEnvironment:
    """Used only to test whether a name exists. No file is read, and no value is passed to the sandbox."""

    directories: tuple[Path, ...] = ()
    """The directories against which a relative path is resolved."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def from_process(cls, *directories: Path) -> Self:
        """Return the environment of this process, with `directories` in addition to its working directory."""
        return cls((*directories, Path()), os.environ)

    def has_resource(self, access: ResourceAccess) -> bool:
        """Return whether the variable, program, file or module that `access` names exists for the user."""
        kind, name = access.kind, access.resource
        if kind == obstacles.VARIABLE:
            return name in self.variables
        if kind == obstacles.PROGRAM and shutil.which(name, path=self.variables.get("PATH", "")):
            return True
        if kind == obstacles.GLOB:  # a recursive search of a large directory would be too slow
            patterns = [name, name.replace("**/", "")]
        elif kind == obstacles.MODULE:
            patterns = [f"{name}.py", f"{name}/*.py"]
        else:
            patterns = [escape(name)] if kind in (obstacles.FILE, obstacles.PROGRAM) else []
        # In the sandbox, the home directory is the working directory.
        home = [Path(self.variables["HOME"])] if kind == obstacles.FILE and "HOME" in self.variables else []
        return bool(name) and any(
            next(iglob(pattern, root_dir=directory), None)  # noqa: PTH207 - `Path.glob` refuses absolute patterns
            for directory in (*self.directories, *home)
            for pattern in patterns
        )
