"""The sample, deduplicate and validate loop of every bug generator."""

from collections.abc import Callable, Hashable, Iterable, Iterator


def select_distinct_valid[Candidate, Accepted](
    candidates: Iterable[Candidate | None],
    *,
    get_key: Callable[[Candidate], Hashable],
    validate: Callable[[Candidate], Accepted | None],
    max_consecutive_rejections: int | None = None,
) -> Iterator[Accepted]:
    """Yield the result of `validate` for each distinct candidate that it accepts.

    A candidate is drawn only when the caller asks for another result. The first results for a seed therefore do not
    depend on how many results the caller consumes.

    Args:
        candidates: The samples, possibly infinite. None stands for a draw that produced no candidate.
        get_key: Returns the identity of a candidate. Only the first candidate with a given key is validated.
        validate: Returns the value to yield, or None to reject the candidate.
        max_consecutive_rejections: Stop after this many empty, duplicate or rejected draws in a row. If None, stop
            only when `candidates` is exhausted.
    """
    seen_keys: set[Hashable] = set()
    rejection_count = 0
    for candidate in candidates:
        if candidate is not None and (key := get_key(candidate)) not in seen_keys:
            seen_keys.add(key)
            if (accepted := validate(candidate)) is not None:
                rejection_count = 0
                yield accepted
                continue
        rejection_count += 1
        if rejection_count == max_consecutive_rejections:
            return


def sample_forever[Sample](draw_sample: Callable[[], Sample]) -> Iterator[Sample]:
    """Yield the results of repeated calls to `draw_sample`."""
    while True:
        yield draw_sample()
