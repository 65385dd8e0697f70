"""Find batch offsets from mutual nearest neighbours.

A batch has one shift, and a further offset at each of some anchors, since its effect differs between cell types.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from ..._arrays.labels import members
from ..._arrays.pca import principal_components
from ..._arrays.sampling import probe_rows
from ..runtime import parallel_map
from .config import THRESHOLDS, Config, below
from .mixture import fit_mixture, softmax
from .neighbours import mutual_pairs, neighbour_graph

Points = NDArray[np.float32]
Rows = NDArray[np.intp]
TypeTest = Callable[[Rows, Rows], bool]

# Among many batches, each is compared with those that lie these many places before it on a ring.
_RING_STEPS = 2 ** np.arange(4)


@dataclass(frozen=True)
class Offsets:
    """What each batch adds to its cells: its `shifts`, and `local` offsets at `anchors`, in lengths of `noise`."""

    shifts: Points
    noise: float
    anchors: Points
    local: Points
    # Batches share an island if a chain of comparisons laid them on each other.
    islands: Rows

    @classmethod
    def none(cls, n_batches: int, dim: int) -> "Offsets":
        """Return the offsets that move no cell."""
        zeros = np.zeros((n_batches, dim), np.float32)
        return cls(zeros, 1.0, zeros[:1], zeros[:, None], np.arange(n_batches))

    def gates(self, points: Points, batches: NDArray[np.integer]) -> Points:
        """Share each cell between the anchors."""
        placed = (points - self.shifts[batches]) / self.noise
        return softmax(2 * placed @ self.anchors.T - np.square(self.anchors).sum(axis=1))

    def __call__(self, points: Points, batches: NDArray[np.integer]) -> Points:
        """Return each cell's offset."""
        offsets, gates = self.shifts[batches], self.gates(points, batches)
        for batch, rows in enumerate(members(batches)):
            offsets[rows] += gates[rows] @ self.local[batch]
        return offsets


@dataclass(frozen=True)
class _Link:
    """The mutual neighbours of two batches."""

    batches: tuple[int, int]
    left: Rows
    right: Rows

    def gaps(self, points: Points) -> Points:
        return points[self.left] - points[self.right]


def _compared_batches(n_batches: int, fixed_first: bool) -> list[tuple[int, int]]:
    if fixed_first:
        return [(0, batch) for batch in range(1, n_batches)]
    if n_batches <= 2 * len(_RING_STEPS) + 1:
        return list(combinations(range(n_batches), 2))
    ring = [(batch, (batch - int(step)) % n_batches) for batch in range(n_batches) for step in _RING_STEPS]
    return sorted({(min(pair), max(pair)) for pair in ring})


def _links(points: Points, cells_of: list[Rows], compared: list[tuple[int, int]]) -> list[_Link]:
    def link(batches: tuple[int, int]) -> _Link:
        first, second = cells_of[batches[0]], cells_of[batches[1]]
        left, right = mutual_pairs(points[first], points[second])
        return _Link(batches, first[left], second[right])

    return parallel_map(link, compared)


def _pairs(links: list[_Link]) -> tuple[Rows, Rows, Points]:
    """Return both cells of all pairs, and weights that keep a cell in many pairs from counting more than others."""
    left, right = np.concatenate([link.left for link in links]), np.concatenate([link.right for link in links])
    uses = np.bincount(np.r_[left, right])
    return left, right, ((uses[left] * uses[right]) ** -0.5).astype(np.float32)


def _close_gaps(
    points: Points, links: list[_Link], weights: NDArray[np.floating], ridge: NDArray[np.floating]
) -> Points:
    """Return the offsets, by batch and column of `weights`, that bring the pairs closest. `ridge` is by batch."""
    parts = np.split(weights, np.cumsum([len(link.left) for link in links[:-1]], dtype=int))
    pulls = np.stack([weight.T @ link.gaps(points) for weight, link in zip(parts, links, strict=True)], axis=1)
    strengths = np.stack([weight.sum(axis=0) for weight in parts], axis=1)
    ends, identity = np.array([link.batches for link in links]), sparse.eye_array(len(ridge), format="csr")
    # One graph of batches for each column of weights, solved together.
    incidence = sparse.kron(sparse.eye_array(len(pulls)), identity[ends[:, 0]] - identity[ends[:, 1]], format="csr")
    laplacian = incidence.T @ incidence.multiply(strengths.reshape(-1, 1)) + sparse.diags_array(
        np.tile(ridge, len(pulls))
    )
    offsets = splu(laplacian.tocsc()).solve(incidence.T @ np.concatenate(pulls))
    return offsets.reshape(len(pulls), len(ridge), -1).swapaxes(0, 1).astype(np.float32)


class _Aligner:
    """The `paired` cells of each batch, their neighbour `graph` within it, and the `smooth` means of the neighbours."""

    def __init__(self, points: Points, batches: NDArray[np.integer], strength: float, fixed_first: bool) -> None:
        self.points, self.batches, self.leniency = points, batches, max(1, strength)
        # Each of many batches is compared with several others, so it needs fewer cells in each comparison.
        n_paired = THRESHOLDS.paired_cells // min(int(batches.max()) + 1, 2 * len(_RING_STEPS))
        self.cells_of = [rows[probe_rows(len(rows), n_paired)] for rows in members(batches)]
        self.paired, self.smooth = np.concatenate(self.cells_of), points.copy()
        graphs = parallel_map(neighbour_graph, [points[rows] for rows in self.cells_of])
        self.graph = sparse.block_diag(graphs, format="csr")
        self.smooth[self.paired] = self.graph @ points[self.paired]
        self.noise = float(np.sqrt(np.square(points - self.smooth)[self.paired].sum(axis=1).mean())) + 1e-6
        self.ridge = np.full(len(self.cells_of), THRESHOLDS.offset_ridge)
        if fixed_first:
            self.ridge[0] = 1 / 1e-10

    def shift(self, links: list[_Link]) -> tuple[Offsets, list[_Link]]:
        """Give each batch one shift from the `links` of the unmoved cells, and pair the cells again."""
        compared = [link.batches for link in links]
        shifts = _close_gaps(self.points, links, _pairs(links)[2][:, None], self.ridge)[:, 0]
        linked = sparse.coo_array((np.ones(len(compared)), np.transpose(compared)), (len(shifts),) * 2)
        islands = connected_components(linked, directed=False)[1]
        offsets = replace(Offsets.none(*shifts.shape), shifts=shifts, noise=self.noise, islands=islands)
        return offsets, _links(self.points - shifts[self.batches], self.cells_of, compared)

    def unrelated(self, link: _Link, differ_in_type: TypeTest) -> bool:
        """Tell whether the paired cells of two batches are different populations, which no shift may lay on each other.

        A shift is a batch effect, whatever its genes, if it is small beside the variety of the paired cells, or if
        these hold several types that all show it.
        """

        def differ(*sides: Rows) -> bool:
            # Unrelated batches have too few pairs to show a marker, so the cells are judged with their neighbours.
            return differ_in_type(*(self.paired[self.graph[np.isin(self.paired, rows)].indices] for rows in sides))

        middles = (self.smooth[link.left] + self.smooth[link.right]) / 2
        middles -= middles.mean(axis=0)
        is_small = np.linalg.norm(link.gaps(self.smooth).mean(axis=0)) <= self.leniency * np.sqrt(middles.var(0).sum())
        if is_small or not differ(link.left, link.right):
            return False
        half = middles @ principal_components(middles, 1, seed=0).axes[:, 0] > 0
        return not all(differ(rows[half], rows[~half]) for rows in (link.left, link.right))

    def with_local_offsets(self, offsets: Offsets, links: list[_Link]) -> Offsets:
        """Close what the shifts left of the gaps at each anchor, except for gaps as wide as those between types."""
        # Paired cells were chosen for being near, so the gaps are measured between their neighbourhoods.
        shifted = self.smooth - offsets.shifts[self.batches]
        placed = shifted / self.noise
        anchors = fit_mixture(placed[self.paired], THRESHOLDS.components, Config.alpha, seed=0).means
        offsets = replace(offsets, anchors=anchors, local=np.zeros((len(self.cells_of), *anchors.shape), np.float32))
        gates = offsets.gates(self.points, self.batches)
        # The variety of the cells counts as no less than about the noise, or a lone type could have no gap at all.
        variety = np.sqrt(placed[self.paired].var(axis=0).sum() + 2)
        for round_ in range(THRESHOLDS.offset_rounds):
            if round_:
                moved = self.points - offsets(self.points, self.batches)
                links = _links(moved, self.cells_of, [link.batches for link in links])
            left, right, weights = _pairs(links)
            gaps = np.linalg.norm(placed[left] - placed[right], axis=1) / variety
            # Where even the typical pair is far apart, the batches differ in every type, and wide gaps are no warning.
            weights *= below(gaps, np.hypot(THRESHOLDS.largest_gap, np.median(gaps)) * self.leniency)
            by_anchor = weights[:, None] * (gates[left] + gates[right]) / 2
            offsets = replace(offsets, local=_close_gaps(shifted, links, by_anchor, self.ridge))
        return offsets


def align(
    points: Points,
    batches: NDArray[np.integer],
    strength: float,
    *,
    differ_in_type: TypeTest | None = None,
    fixed_first: bool = False,
) -> Offsets:
    """Find the offsets that lay the batches over each other, leaving alone the populations that have no counterpart.

    Every batch must have a cell. `differ_in_type` judges two sets of rows by their genes. With `fixed_first`, batch 0
    is a reference on which the others are laid.
    """
    n_batches = int(batches.max()) + 1
    if n_batches == 1 or strength == 0:
        return Offsets.none(n_batches, points.shape[1])
    aligner = _Aligner(points, batches, strength, fixed_first)
    unmoved = _links(points, aligner.cells_of, _compared_batches(n_batches, fixed_first))
    offsets, links = aligner.shift(unmoved)
    related = [
        before
        for before, after in zip(unmoved, links, strict=True)
        if not (differ_in_type and aligner.unrelated(after, differ_in_type))
    ]
    if not related:
        return Offsets.none(n_batches, points.shape[1])
    if len(related) < len(links):
        offsets, links = aligner.shift(related)
    offsets = aligner.with_local_offsets(offsets, links)
    return replace(offsets, shifts=offsets.shifts * min(1, strength), local=offsets.local * min(1, strength))
