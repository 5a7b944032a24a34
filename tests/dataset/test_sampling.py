from itertools import count, islice

from bugforge_env.dataset.generation.sampling import sample_forever, select_distinct_valid


def select_even(candidates, **options):
    return select_distinct_valid(
        candidates, get_key=abs, validate=lambda number: None if number % 2 else number, **options
    )


def test_empty_duplicate_and_invalid_candidates_are_skipped():
    assert list(select_even([None, 0, 2, 3, -2, None, 4])) == [0, 2, 4]


def test_rejected_candidate_is_not_validated_again():
    validated = []
    assert list(select_distinct_valid([1, 2, 1], get_key=abs, validate=validated.append)) == []
    assert validated == [1, 2]


def test_sampling_stops_after_max_consecutive_rejections():
    candidates = iter([1, None, 2, 3, 2, 4, 5, None, 4, 6])
    assert list(select_even(candidates, max_consecutive_rejections=3)) == [2, 4]
    assert list(candidates) == [6]


def test_no_candidate_is_drawn_before_it_is_needed():
    numbers = count(1)
    assert list(islice(select_even(sample_forever(numbers.__next__)), 2)) == [2, 4]
    assert next(numbers) == 5
