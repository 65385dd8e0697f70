"""Fitted subclones, and the placing of cells among them."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..._arrays.blocks import row_slices
from ..._genome.profiles import consensus_states
from ..serialise import stored
from . import artefacts
from .characters import Characters
from .groups import Cells, Groups, one_hot
from .windows import HIGHEST_STATE, MISSING

# A caller that misjudges the ploidy multiplies every state by one of these.
_MISCALLS = (2, 1 / 2, 3 / 2, 2 / 3, 3, 4)
_POOR_FIT = 0.15
_PROFILE_CELLS = 200
_FIRM_AGREEMENT = 0.8


@dataclass(frozen=True)
class Placement:
    """How each cell fits the subclones.

    Attributes
    ----------
    subclone, confidence
        The likeliest subclone of the likeliest clone, and the chance that the clone is right.
    scale
        The factor by which the cell's ploidy seems to have been miscalled.
    mismatch, private_steps
        The share of the genome in which the cell differs from its subclone, and the breakpoints of that difference.
    """

    subclone: NDArray[np.intp]
    confidence: NDArray[np.float32]
    scale: NDArray[np.float32]
    mismatch: NDArray[np.float32]
    private_steps: NDArray[np.float32]


@dataclass(frozen=True)
class Subclones:
    """The counts of each subclone's characters, and its profile.

    Attributes
    ----------
    clone_of
        The clone of each subclone.
    profiles, firm
        The consensus state in each window, and whether nearly all of the subclone's cells have it.
    typical_steps
        The median number of breakpoints in the subclone's cells.
    """

    characters: Characters = stored("characters")
    groups: Groups = stored("groups")
    clone_of: NDArray[np.intp] = stored("clone_of")
    profiles: NDArray[np.int8] = stored("profiles")
    firm: NDArray[np.bool_] = stored("firm")
    typical_steps: NDArray[np.float64] = stored("typical_steps")

    @classmethod
    def of(
        cls, states: NDArray[np.int8], cells: Cells, labels: NDArray[np.intp], characters: Characters
    ) -> "Subclones":
        """Summarise labelled cells, with each subclone as a clone of its own; cells labelled -1 are left out."""
        profiles, firm, steps = [], [], []
        for label in range(labels.max() + 1):
            rows = np.flatnonzero(labels == label)
            members = states[rows[:: -(-len(rows) // _PROFILE_CELLS)]]
            known = members != MISSING
            profile = consensus_states(np.where(known, members, np.float32(np.nan)), np.zeros(len(members), int), 1)[0]
            profiles.append(np.nan_to_num(profile, nan=MISSING).astype(np.int8))
            firm.append((members == profile).sum(axis=0) > _FIRM_AGREEMENT * known.sum(axis=0))
            steps.append(np.median(np.count_nonzero(characters.windows.steps(members), axis=1)))
        return cls(
            characters,
            cells.count(one_hot(labels)),
            np.arange(len(steps)),
            np.stack(profiles),
            np.stack(firm),
            np.array(steps),
        )

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, index: NDArray[np.integer]) -> "Subclones":
        clone_of = np.unique(self.clone_of[index], return_inverse=True)[1]
        return Subclones(
            self.characters,
            self.groups[index],
            clone_of,
            self.profiles[index],
            self.firm[index],
            self.typical_steps[index],
        )

    def _place_at(self, states: NDArray[np.int8], cells: Cells, factor: float) -> Placement:
        windows, known = self.characters.windows, states != MISSING
        noise = cells.noise(self.groups)
        scores = cells.log_posterior(self.groups.joined(self.clone_of), noise)
        within = self.clone_of == scores.argmax(axis=1)[:, None]
        subclone = np.where(within, cells.log_posterior(self.groups, noise), -np.inf).argmax(axis=1)
        scale = np.full(len(states), factor, np.float32)
        signs = artefacts.residuals(states, self.profiles[subclone], scale)
        steps = np.count_nonzero(np.diff(signs, axis=1), axis=1).astype(np.float32)
        confidence = softmax(scores, axis=1).max(axis=1)
        return Placement(subclone, confidence, scale, artefacts.share_where(signs != 0, known, windows), steps)

    def _place_block(self, states: NDArray[np.int8], signs: NDArray[np.number]) -> Placement:
        characters, windows = self.characters, self.characters.windows
        best = self._place_at(states, Cells(signs, characters.weight, characters.region), 1)
        poor = np.flatnonzero(best.mismatch > _POOR_FIT)
        ratios = artefacts.ploidy(states[poor], windows)[:, None] / artefacts.ploidy(self.profiles, windows)
        # Rounding makes a rescaled fit lenient, so it must do much better than the plain one.
        to_beat = best.mismatch / 2
        for factor in _MISCALLS:
            rows = poor[(np.abs(np.log(ratios / factor)) < 0.2).any(axis=1)]
            if len(rows):
                unscaled = np.where(
                    states[rows] == MISSING, MISSING, np.minimum(states[rows] / factor + 0.5, HIGHEST_STATE)
                )
                other = self._place_at(states[rows], Cells.of(unscaled.astype(np.int8), characters), factor)
                better = other.mismatch < to_beat[rows]
                to_beat[rows[better]] = other.mismatch[better] / 2
                for field in fields(Placement):
                    getattr(best, field.name)[rows[better]] = getattr(other, field.name)[better]
        return best

    def place(self, states: NDArray[np.int8], signs: NDArray[np.number]) -> Placement:
        """Place cells, given by their states and characters, at the ploidy that fits each best."""
        parts = [
            self._place_block(states[rows], signs[rows]) for rows in row_slices(len(states), states.shape[1], 2**22)
        ]
        return Placement(
            *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Placement))
        )
