"""How a model reads its cells, wherever they are held."""

from collections.abc import Iterator
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Block = TypeVar("Block", covariant=True)


class Cells(Protocol[Block]):
    """A matrix of cells by features. Counts come as CSR blocks, and copy numbers as dense ones."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cells and features."""

    def read(self, rows: slice | NDArray[np.integer]) -> Block:
        """Return a slice of rows, or rows in rising order. The block may share memory with the input."""

    def blocks(self) -> Iterator[tuple[slice, Block]]:
        """Yield all rows in blocks of bounded size, each with its place."""
