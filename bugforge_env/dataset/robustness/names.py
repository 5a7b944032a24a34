"""The names of the robustness datasets, and of the variant that is the unmodified description."""

LLMEVAL = "llmeval"
HUMANEVALCOMM = "humanevalcomm"
ORIGINAL_VARIANT = "original"
