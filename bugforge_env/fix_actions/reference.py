"""Generate the operator catalogue in the manual: `python -m bugforge_env.fix_actions.reference docs/fix-actions.md`."""

import sys
from pathlib import Path

from bugforge_env.files import write_file_atomically
from bugforge_env.fix_actions.catalogue import CATEGORIES, CLASSIC
from bugforge_env.fix_actions.registry import OPERATORS, Operator

_MARKER = "<!-- The rest is generated: python -m bugforge_env.fix_actions.reference docs/fix-actions.md -->\n"


def regenerate_catalogue(page: str) -> str:
    """Return `page` with the text after the marker comment replaced by the current catalogue."""
    lines = []
    for category in CATEGORIES:
        lines += ["", f"### {category.title}", "", category.description, ""]
        lines += ["| operator | prior | what changes | examples |", "| --- | --- | --- | --- |"]
        lines += (_format_row(OPERATORS[name]) for name in category.operator_names)
    return page.partition(_MARKER)[0] + _MARKER + "\n".join(lines) + "\n"


def _format_row(operator: Operator) -> str:
    action_number = f"{CLASSIC.index(operator.name)} " if operator.name in CLASSIC else ""
    examples = "<br>".join(f"{_format_code(before)} → {_format_code(after)}" for before, after in operator.examples)
    cells = (f"{action_number}`{operator.name}`", str(operator.prior), operator.summary, examples)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _format_code(code: str) -> str:
    return "`" + " ⏎ ".join(line.strip() for line in code.split("\n")) + "`"


if __name__ == "__main__":
    page_path = Path(sys.argv[1])
    write_file_atomically(page_path, regenerate_catalogue(page_path.read_text(encoding="utf-8")).encode())
