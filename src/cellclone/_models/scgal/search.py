"""Split, reassign and merge groups of cells, until each differs from its nearest relative. Nothing is random."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .evidence import SplitTest
from .features import BinaryFeatures
from .groups import GroupCounts, compact
from .hierarchy import merged
from .likelihood import Likelihood, feature_probabilities, regional_scores

Labels = NDArray[np.intp]
Binary = NDArray[np.int8]

MOST_GROUPS = 100
_EM_STEPS = 3
_SEED_BLOCKS = 80
_PROPOSALS = 12


def reassign(binary: Binary, labels: Labels, test: SplitTest) -> Labels:
    """Move each cell to its likeliest group, a few times over. Groups that are too small dissolve."""
    labels = compact(labels)
    for _ in range(_EM_STEPS):
        groups = GroupCounts.count(binary, labels)
        kept = groups[groups.sizes >= min(test.thresholds.min_cells, groups.sizes.max())]
        likelihood = Likelihood.of(kept, test.features, test.thresholds)
        moved = likelihood.log_posterior(likelihood.misfits(binary.take(likelihood.telling, axis=1))).argmax(axis=1)
        if (moved == labels).all():
            break
        labels = compact(moved)
    return labels


def _seeds(whole: GroupCounts, features: BinaryFeatures, min_cells: int) -> NDArray[np.intp]:
    """Choose the commonest gain, loss and breakpoint in each short block of the genome."""
    minority, lacking = whole.minority[0], whole.rates[0] > 0.5
    shared = np.flatnonzero(minority >= min_cells)
    places = np.cumsum(features.sites.segment_length)[features.segment[shared]]
    blocks = (places * _SEED_BLOCKS).astype(int)
    kinds = np.where(features.is_breakpoint[shared], -1, lacking[shared])
    worth = minority[shared] * np.where(kinds < 0, 1, features.length[shared])
    order = np.lexsort((-worth, kinds, blocks))
    first = (np.diff(blocks[order], prepend=-1) != 0) | (np.diff(kinds[order], prepend=0) != 0)
    return np.sort(shared[order][first])


def _count(binary: NDArray[np.float32], known: NDArray[np.float32], members: NDArray[np.float32]) -> GroupCounts:
    """Count the features of each column of `members`, which is cells by overlapping groups."""
    balance = members.T @ binary
    totals = np.broadcast_to(members.T @ known, balance.shape)
    return GroupCounts(members.sum(axis=0), np.asarray((balance + totals) / 2, np.float32), totals)


def _gains(part: GroupCounts, whole: GroupCounts, chance: float) -> NDArray[np.floating]:
    return np.maximum(whole.cost() - part.cost() - (whole - part).cost() - chance, 0)


def _proposals(
    binary: NDArray[np.float32], whole: GroupCounts, seeds: NDArray[np.intp], test: SplitTest
) -> NDArray[np.float32]:
    """Turn the carriers of seeds into a few unlike starts for a split, as cells by starts.

    Some are the carriers that explain most. The others also have the seed in another region that is most tightly
    linked to theirs, which picks a rare clone out from the cells that have one of its events by error.
    """
    carriers = (binary == np.where(whole.rates[0] > 0.5, np.float32(-1), np.float32(1))).astype(np.float32)
    part = _count(binary, np.abs(binary), carriers)
    gains = _gains(part, whole, test.thresholds.chance_evidence)
    region = test.features.region[seeds]
    links = gains * (region[:, None] != region)
    partners = links.argmax(axis=1)
    enriched = part.rates[np.arange(len(part)), partners] > whole.rates[0, partners]
    both = carriers * (binary.take(partners, axis=1) == np.where(enriched, np.float32(1), np.float32(-1)))
    # Breakpoints have no length, or short recurrent miscalls, which have two each, would take every place.
    explained = gains @ test.features.length[seeds]
    ranks = np.argsort([-explained, -links.max(axis=1), -links.sum(axis=1) / part.sizes], kind="stable")
    ranks[1:] += len(part)
    starts = np.vstack([carriers.T, both.T])
    sizes = starts.sum(axis=1)
    tried = sizes < test.thresholds.min_cells
    chosen: list[int] = []
    for start in ranks.T.ravel().tolist():
        if len(chosen) < _PROPOSALS and not tried[start]:
            chosen.append(start)
            overlaps = starts @ starts[start]
            # Starts are alike if they share twice as many cells as they differ in.
            tried |= overlaps > 2 * (sizes + sizes[start] - 2 * overlaps)
    return starts[chosen].T


def splits(binary: Binary, test: SplitTest) -> Iterator[tuple[NDArray[np.bool_], GroupCounts]]:
    """Propose distinct cuts of one group in two, the likeliest first, as the cells on one side and both sides' counts.

    Each starts from the carriers of one feature, and is refined by hard EM on the features that vary in this group.
    """
    features, thresholds = test.features, test.thresholds
    if len(binary) < 2 * thresholds.min_cells:
        return
    whole = GroupCounts.count(binary, np.zeros(len(binary), int))
    seeds = _seeds(whole, features, thresholds.min_cells)
    if len(seeds) == 0:
        return
    members = _proposals(binary.take(seeds, axis=1).astype(np.float32), whole.restricted(seeds), seeds, test)
    varied = np.flatnonzero(whole.minority[0] >= thresholds.min_cells)
    local, pooled, weight = binary.take(varied, axis=1), whole.restricted(varied), features.weight[varied]
    values = local.astype(np.float32)
    known = np.ones((len(values), 1), np.float32) if local.all() else np.abs(values)
    error_rates = np.minimum(pooled.minority[0] / pooled.known[0], thresholds.major_fraction)
    for _ in range(_EM_STEPS):
        part = _count(values, known, members)
        rest = pooled - part
        here, there = feature_probabilities(part, error_rates), feature_probabilities(rest, error_rates)
        if_yes, if_no = weight * np.log(here / there), weight * np.log((1 - here) / (1 - there))
        ratios = regional_scores(local, if_yes, if_no, features.region[varied])
        evidence = np.clip(ratios, -thresholds.private_event, thresholds.private_event).sum(axis=0).T
        moved = (evidence + np.log((part.sizes + 1e-6) / (rest.sizes + 1e-6)) > 0).astype(np.float32)
        if (moved == members).all():
            break
        members = moved
    part = _count(values, known, members)
    seen: set[bytes] = set()
    for best in np.argsort(-_gains(part, pooled, thresholds.chance_evidence) @ weight, kind="stable"):
        side = members[:, best] != (2 * part.sizes[best] > len(binary))
        if side.sum() >= thresholds.min_cells and side.tobytes() not in seen:
            seen.add(side.tobytes())
            smaller = GroupCounts.count(binary[side], np.zeros(side.sum(), int))
            yield side, smaller.beside(whole - smaller)


def merge_subclones(binary: Binary, labels: Labels, test: SplitTest) -> Labels:
    """Merge the groups that are not subclones of their own."""
    labels = compact(labels)
    return merged(GroupCounts.count(binary, labels), test.features.weight, test.are_subclones)[labels]


def find_subclones(binary: Binary, test: SplitTest) -> Labels:
    """Start from one group, and twice split whatever can be split, reassign the cells and merge."""
    labels = np.zeros(len(binary), np.intp)
    indivisible: set[bytes] = set()
    for _ in range(2):
        n_before = n_groups = int(labels.max()) + 1
        waiting = list(range(n_groups))
        while waiting and n_groups < MOST_GROUPS:
            group = waiting.pop(0)
            rows = np.flatnonzero(labels == group)
            if rows.tobytes() in indivisible:
                continue
            side = next((side for side, pair in splits(binary[rows], test) if test.are_subclones(pair)), None)
            if side is None:
                indivisible.add(rows.tobytes())
            else:
                labels[rows[side]] = n_groups
                waiting += [group, n_groups]
                n_groups += 1
        if n_groups == n_before:
            break
        labels = merge_subclones(binary, reassign(binary, labels, test), test)
    return labels


def divide(binary: Binary, labels: Labels, test: SplitTest, n_groups: int) -> Labels:
    """Split the largest groups, whatever the evidence, until there are `n_groups` or none can be split."""
    labels = labels.copy()
    while labels.max() + 1 < n_groups:
        largest_first = (np.flatnonzero(labels == group) for group in np.argsort(-np.bincount(labels), kind="stable"))
        tried = ((rows, side) for rows in largest_first for side, _ in splits(binary[rows], test))
        # A split counts only if reassigning the cells does not undo it.
        offshoots = (rows[reassign(binary[rows], side.astype(np.intp), test) > 0] for rows, side in tried)
        moved = next(filter(len, offshoots), None)
        if moved is None:
            break
        labels[moved] = labels.max() + 1
    return labels
