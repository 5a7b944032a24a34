"""Access to earlier commits of this repository."""

import io
import subprocess
import tarfile
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]


def extract_commit(commit: str, output_directory: Path) -> None:
    """Write the files that git tracked at `commit` to `output_directory`."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=REPOSITORY_ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(output_directory)
