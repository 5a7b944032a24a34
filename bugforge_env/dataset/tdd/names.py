"""The names of the test-first datasets."""

BUILTIN_TDD = "builtin-tdd"
LICENCES = {"humaneval": "MIT", "humaneval+": "Apache-2.0", "mbpp": "CC BY 4.0", "mbpp+": "Apache-2.0"}
"""The licence of each published dataset."""
