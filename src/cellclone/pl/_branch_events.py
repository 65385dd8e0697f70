"""Draw and name the events on the branches of `tl.clone_tree`."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import NDArray

from .._genome.cancer_genes import fame_ranks
from ._colors import COPY_NUMBER_COLORS, MISSING, RULE
from ._genome_axis import GenomeAxis
from ._text import text_width

# From one copy up. The last stands for all greater changes.
_COPIES = {"gain": [COPY_NUMBER_COLORS[state] for state in "3456"], "loss": ["#9ecae1", "#08519c"]}
_NEUTRAL = {"loh": ("LOH", "#1b7837"), "allelic_shift": ("Allelic shift", "#a6dba0")}
_MOST_GENES = 2
_AMPLIFYING = 3


def _copies_changed(events: pd.DataFrame, segments: pd.DataFrame, genome: GenomeAxis) -> NDArray[np.intp]:
    """Add up the nested events in each segment."""
    middles = np.mean(genome.spans(segments), axis=0)
    starts, ends = genome.spans(events)
    return events["change"].abs().to_numpy(int) @ ((starts[:, None] < middles) & (middles < ends[:, None]))


def _draw_bars(ax: Axes, places: pd.DataFrame, genome: GenomeAxis, top: float, height: float, color: str) -> None:
    starts, ends = genome.spans(places)
    # The edge keeps a focal event visible.
    ax.broken_barh(np.c_[starts, ends - starts], (top, height), color=color, linewidth=0.3, zorder=3)


def draw_events(ax: Axes, tree: AnnData, y: dict[str, int]) -> None:
    """Draw gains above each branch's line and losses below it, darker for more copies, and neutral events on it."""
    genome = GenomeAxis(tree.var)
    ax.hlines(list(y.values()), 0, genome.length, color=RULE, linewidth=0.5)
    genome.draw(ax, color=MISSING)
    if tree.uns["relative"]:
        ax.set_xlabel(f"{ax.get_xlabel()} (changes in relative copy number)")
    for (kind, node), events in tree.uns["events"].groupby(["kind", "node"], observed=True):
        if kind in _NEUTRAL:
            _draw_bars(ax, events, genome, y[node] - 0.15, 0.3, _NEUTRAL[kind][1])
        elif kind in _COPIES:
            copies = np.minimum(_copies_changed(events, tree.var, genome), len(_COPIES[kind]))
            top = y[node] - 0.42 if kind == "gain" else y[node]
            for count in np.unique(copies[copies > 0]):
                _draw_bars(ax, tree.var[copies == count], genome, top, 0.42, _COPIES[kind][count - 1])
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def event_marks(tree: AnnData) -> dict[str, Artist]:
    """Return the key to `draw_events`."""
    marks: dict[str, Artist] = {}
    for sign, colors in zip("+-", _COPIES.values(), strict=True):
        for count, color in enumerate(colors, start=1):
            marks[f"{sign}{count} or more" if count == len(colors) else f"{sign}{count}"] = Patch(color=color)
    kinds = set(tree.uns["events"]["kind"])
    return marks | {name: Patch(color=color) for kind, (name, color) in _NEUTRAL.items() if kind in kinds}


def _event_names(events: pd.DataFrame) -> list[str]:
    """Name a branch's events: amplified genes first, then the best-known genes, then the largest changes."""
    copies = events["change"].abs()
    ranks = events.assign(
        has_genes=events["genes"] != "",
        amplifies=copies >= _AMPLIFYING,
        fame=-events["rank"],
        extent=copies.clip(lower=1) * (events["end"] - events["start"]),
    )
    names, named = [], set[str]()
    for event in ranks.sort_values(["has_genes", "amplifies", "fame", "extent"], ascending=False).itertuples():
        genes = [gene for gene in event.genes.split(", ") if gene and gene not in named][:_MOST_GENES]
        named.update(genes)
        change = _NEUTRAL[event.kind][0] if event.kind in _NEUTRAL else f"{event.change:+d}"
        names.append(f"{event.region} {change} ({', '.join(genes)})" if genes else f"{event.region} {change}")
    return names


def event_captions(tree: AnnData, width: float) -> dict[str, str]:
    """Name as many of each branch's events as fit into `width` inches, and count the rest."""
    captions, events = {}, tree.uns["events"]
    events = events.assign(rank=fame_ranks(events["genes"].str.replace(r", .*", "", regex=True)))
    for node, branch in events[events["kind"] != "doubling"].groupby("node", observed=True):
        names = _event_names(branch)
        captions[node] = ""
        for count in range(1, len(names) + 1):
            rest = [f"{len(names) - count} more"] if count < len(names) else []
            if text_width([caption := "; ".join(names[:count] + rest)]) > width:
                break
            captions[node] = caption
    return captions
