"""Record BugForge's behaviour for fixed seeds, and compare another version of the code with that record.

    python checks/golden.py record FILE [SECTION...]     store a digest of each item in FILE
    python checks/golden.py compare FILE [SECTION...]    list the items that differ from FILE; exit 1 if any does
    python checks/golden.py dump SECTION [PREFIX]        print the values behind the digests, for `diff`

The sections are in `golden_sections.py`. A record is valid for one minor version of Python.
"""

import argparse
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from golden_sections import SECTIONS

FLOAT_DECIMALS = 5
MAX_LISTED_DIFFERENCES = 25


def normalize_value(value: object) -> object:
    """Return `value` as JSON data, with floats rounded to `FLOAT_DECIMALS` and each array reduced to a digest."""
    match value:
        case np.ndarray():
            rounded = np.round(value.astype(np.float64), FLOAT_DECIMALS) + 0.0  # adding 0.0 turns -0.0 into 0.0
            return f"{value.dtype}{list(value.shape)} {compute_digest(rounded.tobytes())}"
        case np.generic():
            return normalize_value(value.item())
        case float():
            return round(value, FLOAT_DECIMALS)
        case dict():
            return {str(key): normalize_value(item) for key, item in value.items()}
        case list() | tuple():
            return [normalize_value(item) for item in value]
    return value


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def run_section(section: str) -> Iterator[tuple[str, str]]:
    """Run `section` in an empty working directory, and yield each item's name and its value as JSON text."""
    with TemporaryDirectory() as directory, chdir(directory):
        for name, value in SECTIONS[section]():
            yield name, json.dumps(normalize_value(value), indent=1, sort_keys=True)


def compute_section_digests(section: str) -> dict[str, str]:
    return {name: compute_digest(text.encode()) for name, text in run_section(section)}


def list_differences(expected: dict[str, str], actual: dict[str, str]) -> list[str]:
    return [
        f"{'added' if name not in expected else 'missing' if name not in actual else 'changed'}: {name}"
        for name in expected | actual
        if expected.get(name) != actual.get(name)
    ]


def record_sections(path: Path, sections: list[str]) -> None:
    """Store the digests of `sections` (by default all) in `path`, and keep the other sections that it holds."""
    record = json.loads(path.read_text()) if path.exists() else {}
    for section in sections or SECTIONS:
        record[section] = compute_section_digests(section)
        print(f"{section}: recorded {len(record[section])} items", flush=True)
        path.write_text(json.dumps(record, indent=1) + "\n")


def compare_sections(path: Path, sections: list[str]) -> int:
    """Print the differences from the record in `path` for `sections` (by default all it holds); return their count."""
    record = json.loads(path.read_text())
    difference_count = 0
    for section in sections or record:
        differences = list_differences(record.get(section, {}), actual := compute_section_digests(section))
        print(f"{section}: {len(differences)} of {len(actual)} items differ", flush=True)
        for difference in differences[:MAX_LISTED_DIFFERENCES]:
            print(f"  {difference}")
        difference_count += len(differences)
    return difference_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    for command in ("record", "compare"):
        subparser = commands.add_parser(command)
        subparser.add_argument("file", type=Path)
        subparser.add_argument("sections", nargs="*", choices=SECTIONS)
    subparser = commands.add_parser("dump")
    subparser.add_argument("section", choices=SECTIONS)
    subparser.add_argument("prefix", nargs="?", default="")
    arguments = parser.parse_args()

    if arguments.command == "record":
        record_sections(arguments.file, arguments.sections)
    elif arguments.command == "compare":
        sys.exit(1 if compare_sections(arguments.file, arguments.sections) else 0)
    else:
        for name, text in run_section(arguments.section):
            if name.startswith(arguments.prefix):
                print(f"== {name}\n{text}")


if __name__ == "__main__":
    main()
