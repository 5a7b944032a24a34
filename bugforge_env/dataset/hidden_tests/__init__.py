"""Generates hidden tests for a correct program, so that a lookup table of its visible tests does not pass as a fix."""

from bugforge_env.dataset.hidden_tests.generation import add_hidden_tests, prepare_program

__all__ = ["add_hidden_tests", "prepare_program"]
