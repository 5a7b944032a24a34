"""Generates new sets in PDB's format from correct programs with tests."""

from bugforge_env.dataset.pdb.making.augmentation import add_generated_input_tests, add_model_tests
from bugforge_env.dataset.pdb.making.composition import generate_pdb
from bugforge_env.dataset.pdb.making.output import write_pdb
from bugforge_env.dataset.pdb.making.recipe import CompletionFunction, Recipe

__all__ = ["CompletionFunction", "Recipe", "add_generated_input_tests", "add_model_tests", "generate_pdb", "write_pdb"]
