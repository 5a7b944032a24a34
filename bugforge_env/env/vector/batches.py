"""Batches of observations: an array, a dict of arrays, or a tuple of texts, as Gymnasium batches each space."""

from collections.abc import Sequence
from math import prod
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import create_empty_array
from numpy.typing import DTypeLike, NDArray

_ALIGNMENT_BYTES = 64


class SharedBatch:
    """A batch of `count` observations from `space`, in memory that a copy in another process also maps.

    The original owns the memory, and frees it in `close`.
    """

    def __init__(self, space: Space[Any], count: int, name: str | None = None) -> None:
        self._space, self._count, self._is_owner = space, count, name is None
        offsets = [0]

        def reserve_array(shape: tuple[int, ...], dtype: DTypeLike) -> None:
            size = prod(shape) * np.dtype(dtype).itemsize
            offsets.append(offsets[-1] + size + -size % _ALIGNMENT_BYTES)

        def map_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
            return np.ndarray(shape, dtype, self._memory.buf, offsets.pop(0))

        create_empty_array(space, count, reserve_array)
        self._memory = SharedMemory(name, create=self._is_owner, size=offsets[-1], track=self._is_owner)
        self.arrays: Any = create_empty_array(space, count, map_array)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._space, self._count, self._memory.name)

    def close(self) -> None:
        self.arrays = None
        self._memory.close()
        if self._is_owner:
            self._memory.unlink()


def join_batches(batches: Sequence[Any]) -> Any:
    """Return the concatenation of `batches`, in newly allocated arrays."""
    if isinstance(batches[0], dict):
        return {name: join_batches([batch[name] for batch in batches]) for name in batches[0]}
    if isinstance(batches[0], np.ndarray):
        return np.concatenate(batches)
    return tuple(item for batch in batches for item in batch)
