"""The options of a candidate queue, which are also those of the slots view."""

from collections.abc import Collection

from bugforge_env.env.encoder import load_encoder
from bugforge_env.errors import InputError
from bugforge_env.fix_actions import OPERATORS, propose

DEFAULT_SLOTS = 128


class SlotOptions:
    """Selects the edits that a queue proposes, and what its observation holds.

    Args:
        slots: The number of edits in an observation.
        operators: The names of the operators to use. None for all.
        tokens: Whether to add hashed ids of each edit's syntax, for an embedding table.
        encoder: The model that adds a vector for each edit: "codebert", a Hugging Face model id or a directory.
        device: The torch device of `encoder`.
        widen_after: After about this many non-improving steps, also propose synthesis edits, and the edits of variants
            that made progress. None to propose neither.
    """

    def __init__(
        self,
        slots: int = DEFAULT_SLOTS,
        operators: Collection[str] | None = None,
        tokens: bool = False,
        encoder: str | None = None,
        device: str = "cpu",
        widen_after: int | None = None,
    ) -> None:
        if slots < 1:
            raise InputError(f"slots must be at least 1, not {slots}")
        if widen_after is not None and widen_after < 1:
            raise InputError(f"widen_after must be at least 1, not {widen_after}")
        self.slots, self.tokens, self.widen_after = slots, tokens, widen_after
        self.operators = tuple(OPERATORS if operators is None else operators)
        propose("", self.operators)  # rejects an unknown name now, not at the first reset
        self.encoder = load_encoder(encoder, device) if encoder else None
        self._operators_by_synthesis = {
            is_synthesis: tuple(name for name in self.operators if OPERATORS[name].is_synthesis == is_synthesis)
            for is_synthesis in (False, True)
        }

    def select_operators(self, *, is_synthesis: bool) -> tuple[str, ...]:
        """Return the names of the synthesis operators in use, or of the others."""
        return self._operators_by_synthesis[is_synthesis]
