"""Run the examples in the README, the manual and examples/ of an earlier commit on the current code.

    python checks/released_examples.py COMMIT [PYTEST_OPTION...]

It also checks that the commands in those pages still take the options shown. The exit status is pytest's.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from git_history import REPOSITORY_ROOT, extract_commit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    arguments, pytest_options = parser.parse_known_args()
    with TemporaryDirectory() as directory:
        extract_commit(arguments.commit, Path(directory))
        command = [sys.executable, "-m", "pytest", "tests/test_docs.py", "tests/test_examples.py", *pytest_options]
        environment = os.environ | {"BUGFORGE_DOCS_ROOT": directory}
        sys.exit(subprocess.run(command, cwd=REPOSITORY_ROOT, env=environment).returncode)


if __name__ == "__main__":
    main()
