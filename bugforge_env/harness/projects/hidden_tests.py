"""The format of `Task.hidden_tests` for a project: a pytest module with a header that gives its path and test ids."""

import json
from typing import NamedTuple, Self

from bugforge_env import source
from bugforge_env.harness.projects.runner import ChangedFiles, TestRunRequest

_HEADER = "# bugforge hidden tests: "
_DEFAULT_PATH = "test_bugforge_hidden.py"


class HiddenTests(NamedTuple):
    code: str
    path: str = _DEFAULT_PATH
    """The relative path at which `code` is written in the copy of the project."""
    test_ids: tuple[str, ...] = ()
    """The tests to run, from `code` or held out from the project's own tests. Empty selects all tests in `code`."""

    def list_files(self) -> ChangedFiles:
        return ((self.path, source.encode_source(self.code)),) if self.code else ()

    def make_request(self) -> TestRunRequest:
        return TestRunRequest(self.test_ids) if self.test_ids else TestRunRequest(files=[self.path])

    def to_text(self) -> str:
        return f"{_HEADER}{json.dumps({'path': self.path, 'tests': self.test_ids})}\n{self.code}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Invert `to_text`. Return None if `text` has no header, and raise ValueError if the header is malformed."""
        header, _, code = text.partition("\n")
        if not header.startswith(_HEADER):
            return None
        match json.loads(header.removeprefix(_HEADER)):
            case {"path": str(path), "tests": list(test_ids)} if _is_module_path(path):
                return cls(code, path, tuple(map(str, test_ids)))
        raise ValueError("the header needs a list `tests`, and a relative `path` of a .py file inside the project")


def _is_module_path(path: str) -> bool:
    return path.endswith(".py") and not path.startswith(("/", "-")) and ".." not in path.split("/")
