"""The Precise Debugging Benchmark (PDB): loads its records and tests, and generates new sets in its format."""

from typing import TYPE_CHECKING

from bugforge_env.task import Task

if TYPE_CHECKING:
    from bugforge_env.dataset.record_files import Paths

PDB = "pdb"


def load_pdb_tasks(
    path: Paths | None = None,
    tests: Paths | None = None,
    subset: str | None = None,
    hide_private: bool = False,
    checkout: str | None = None,
    python: str | None = None,
) -> list[Task]:
    """Return the tasks for `load_dataset("pdb", ...)`.

    Args:
        path: The files of PDB records. If None, `subset` is downloaded.
        tests: The files of BigCodeBench or LiveCodeBench records. If None, they are downloaded.
        subset: The set to download: "single", "single-full" or "multi".
        hide_private: Hide all of LiveCodeBench's private cases, and not only the long ones.
        checkout: For PDB-Wild, a checkout of the repository or a directory of checkouts.
        python: The interpreter that runs the tests of a checkout.

    Raises:
        InputError: If a file is malformed or cannot be downloaded, or both `path` and `subset` are given.
    """
    from bugforge_env.dataset.pdb.checkouts import CheckoutResolver
    from bugforge_env.dataset.pdb.loading import read_pdb_tasks  # pydantic is slow to import

    checkouts = None if checkout is None else CheckoutResolver(checkout, python)
    return read_pdb_tasks(path, tests, subset, checkouts, hide_private=hide_private)
