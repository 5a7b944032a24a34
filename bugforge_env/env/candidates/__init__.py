"""The candidate queue: the untried edits of a search, most suspicious first, and their observation."""

from bugforge_env.env.candidates.expansion import DEFAULT_WIDEN_AFTER
from bugforge_env.env.candidates.options import SlotOptions
from bugforge_env.env.candidates.queue import CandidateQueue

__all__ = ["DEFAULT_WIDEN_AFTER", "CandidateQueue", "SlotOptions"]
