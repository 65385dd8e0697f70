"""Turn proposed clusters into clones, subclones and outliers."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..serialise import stored
from . import artefacts, search
from .characters import Characters
from .contrast import Contrast
from .groups import Cells
from .subclones import Placement, Subclones
from .windows import MISSING

_OTHER_PLOIDY = 1.25
# A group at another ploidy is a clone if it has events of its own over this share of the genome.
_OWN_EVENTS = 0.01
# A few cells can agree by chance, so that share times their number must also reach this.
_OWN_EVIDENCE = 0.2
# Cells that differ from their own consensus over this much more of the genome than others do are no group.
_INCOHERENT = 0.2
# Halving hides a clone's odd states, so a true ancestor would pass for a miscall; real miscalls are far fewer.
_MOST_HALVED = 0.1
_CLEARLY_ANEUPLOID = 0.1


def _medians(values: NDArray[np.float32], labels: NDArray[np.intp], n_labels: int) -> NDArray[np.float64]:
    return np.array([np.median(values[labels == label]) if label in labels else 0 for label in range(n_labels)])


@dataclass(frozen=True)
class Limits:
    """Beyond what a cell is an outlier: its `roughness`, and for each subclone its `mismatch` and `private_steps`."""

    roughness: float = stored("roughness")
    mismatch: NDArray[np.floating] = stored("mismatch")
    private_steps: NDArray[np.floating] = stored("private_steps")

    @classmethod
    def of(cls, placement: Placement, n_subclones: int, roughness: float) -> "Limits":
        """Allow a cell a few times the errors that are usual in its subclone, or in all cells if they have more."""
        mismatch, steps = (
            np.maximum(_medians(values, placement.subclone, n_subclones), np.median(values))
            for values in (placement.mismatch, placement.private_steps)
        )
        # A subclone that has drawn in strangers must not make them usual.
        mismatch = np.minimum(mismatch, np.median(placement.mismatch) + _INCOHERENT / 2)
        return cls(roughness, 2 * mismatch + 0.15, 3 * steps + 40)

    def is_artefact(self, placement: Placement, roughness: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Mark the cells that are noisy, replicating or called at the wrong ploidy."""
        noisy = placement.private_steps > self.private_steps[placement.subclone]
        return (roughness > self.roughness) | noisy | (placement.scale != 1)

    def is_stranger(self, placement: Placement) -> NDArray[np.bool_]:
        """Mark the cells that are far from every subclone."""
        return placement.mismatch > self.mismatch[placement.subclone]


def _is_miscalled(states: NDArray[np.int8], others: Subclones) -> bool:
    """Tell whether these cells are cells of `others` at another ploidy, with no events of their own."""
    placement = others.place(states, others.characters.read(states))
    signs = artefacts.residuals(states, others.profiles[placement.subclone], placement.scale)
    own = artefacts.shared_events(signs * others.firm[placement.subclone], others.characters.windows)
    return bool(np.mean(placement.scale != 1) > 0.5 and own < max(_OWN_EVENTS, _OWN_EVIDENCE / len(states)))


def _is_replicating(subclones: Subclones, group: int, others: NDArray[np.bool_]) -> bool:
    """Tell whether a group is a calmer one with many short changes added."""
    calmer = np.flatnonzero(others & (subclones.typical_steps[group] > 1.2 * subclones.typical_steps + 20))
    if not len(calmer):
        return False
    windows = subclones.characters.windows
    signs = artefacts.residuals(subclones.profiles[[group]], subclones.profiles[calmer], np.ones(1, np.float32))
    return artefacts.is_scattered(signs[((signs != 0) @ windows.share).argmin()], windows)


def _real_groups(
    subclones: Subclones, states: NDArray[np.int8], labels: NDArray[np.intp], normal: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Mark the groups whose cells resemble each other, and are not another group at a wrong ploidy or in S phase."""
    windows, sizes = subclones.characters.windows, subclones.groups.sizes
    mismatch = artefacts.share_where(states != subclones.profiles[labels], states != MISSING, windows)
    real = _medians(mismatch, labels, len(sizes)) <= 2 * np.median(mismatch) + _INCOHERENT
    ploidy = artefacts.ploidy(subclones.profiles, windows)
    for group in np.argsort(sizes, kind="stable"):
        if normal[group] or not real[group]:
            continue
        lower, higher = ploidy * _OTHER_PLOIDY < ploidy[group], ploidy > _OTHER_PLOIDY * ploidy[group]
        may_be_halved = sizes[~lower & ~higher & ~normal].sum() < _MOST_HALVED * sizes[higher].sum()
        sources = np.flatnonzero(real & (lower | (higher & may_be_halved)))
        miscalled = len(sources) > 0 and _is_miscalled(states[labels == group][:100], subclones[sources])
        real[group] = not (miscalled or _is_replicating(subclones, group, real))
    return real


def countable_windows(states: NDArray[np.int8], autosomal: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the windows in which a normal cell has two copies: autosomal, and not unmappable and so 0 in most cells."""
    return autosomal & ((states > 0).mean(axis=0) >= 0.02)


def _lone_normals(states: NDArray[np.int8], subclones: Subclones, countable: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Find the normal cells of a tumour in which they are too few to have founded a group."""
    windows = subclones.characters.windows
    if artefacts.aneuploidy(subclones.profiles, windows, countable).min() < _CLEARLY_ANEUPLOID:
        return np.zeros(0, np.intp)
    flat = (
        artefacts.share_where(states == 2, np.broadcast_to(countable, states.shape), windows) > 1 - _CLEARLY_ANEUPLOID
    )
    return np.flatnonzero(flat)[artefacts.aneuploidy(states[flat], windows, countable) < _CLEARLY_ANEUPLOID / 4]


def check_clusters(
    states: NDArray[np.int8],
    cells: Cells,
    proposed: NDArray[np.intp],
    characters: Characters,
    countable: NDArray[np.bool_],
    fewest_subclones: int,
) -> Subclones:
    """Find the clones and subclones of cells from the clusters proposed for them, leaving out artefacts."""
    windows, contrast = characters.windows, Contrast(characters, len(cells))
    labels = search.find_subclones(cells, proposed, contrast)
    found = Subclones.of(states, cells, labels, characters)
    found = found[
        np.flatnonzero(_real_groups(found, states, labels, artefacts.is_normal(found.profiles, windows, countable)))
    ]
    placement, lone = found.place(states, cells.signs), _lone_normals(states, found, countable)
    limits = Limits.of(placement, len(found), np.inf)
    sound = ~limits.is_artefact(placement, np.zeros(1, np.float32)) & ~limits.is_stranger(placement)
    sound[lone] = False
    clones, labels = np.full((2, len(cells)), -1)
    members = cells[sound]
    clones[sound], inner = search.nest(members, placement.subclone[sound], contrast)
    labels[sound] = search.divide(members, inner, contrast, fewest_subclones - bool(len(lone)))
    clones[lone], labels[lone] = clones.max() + 1, labels.max() + 1
    clone_of = np.zeros(labels.max() + 1, np.intp)
    clone_of[labels[labels >= 0]] = clones[labels >= 0]
    return replace(Subclones.of(states, cells, labels, characters), clone_of=clone_of)
