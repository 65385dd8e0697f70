"""Put numbers and names into sentences."""

from collections.abc import Iterable

import numpy as np


def counted(count: int, noun: str) -> str:
    """Give a count with its noun, as in "1,200 cells"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Give a share as a percentage that is never rounded to none or all; "" if it is unknown."""
    if np.isnan(share):
        return ""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.1 else f"{share:.0%}"


def part_of(count: int, total: int, noun: str | None = None) -> str:
    """Give a count with its share, as in "30 (12%)" or "30 cells (12%)"."""
    amount = f"{count:,}" if noun is None else counted(count, noun)
    return f"{amount} ({percent(count / total)})" if count else amount


def listed(names: Iterable[object], most: int | None = None) -> str:
    """Join names as in "a, b and c", and count those past the first `most` if there are several."""
    texts = [str(name) for name in names]
    if most is not None and len(texts) > most + 1:
        texts = [*texts[:most], f"{len(texts) - most:,} more"]
    return " and ".join([", ".join(texts[:-1]), texts[-1]]) if len(texts) > 1 else "".join(texts)
