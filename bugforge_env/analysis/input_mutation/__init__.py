"""Input mutation: new inputs for a function, derived from the inputs in its tests."""

from bugforge_env.analysis.input_mutation.arguments import Argument, ArgumentPath, format_literal
from bugforge_env.analysis.input_mutation.domain import Strictness
from bugforge_env.analysis.input_mutation.sampling import MutatedInput, find_keywords, mutate_inputs
from bugforge_env.analysis.input_mutation.substitution import Substitution, generate_substitutions

__all__ = [
    "Argument",
    "ArgumentPath",
    "MutatedInput",
    "Strictness",
    "Substitution",
    "find_keywords",
    "format_literal",
    "generate_substitutions",
    "mutate_inputs",
]
