"""Share passes over the cells between the processes that `torchrun` starts."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

from .._settings import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is shared only inside `launched`: a process group of the caller's own may have other duties.
_place: ContextVar[tuple[int, int]] = ContextVar("rank and number of ranks", default=(0, 1))
# Ranks wait while the first one fits. A rank that dies closes its connections, which ends the wait at once.
_PATIENCE = timedelta(days=1)


@contextmanager
def launched() -> Iterator[int]:
    """Join the other ranks of a `torchrun` job, if this is one, and yield this process's rank."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "MASTER_ADDR" not in os.environ:
        yield 0
        return
    import torch
    from torch import distributed

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
    distributed.init_process_group("gloo", timeout=_PATIENCE)
    token = _place.set((distributed.get_rank(), distributed.get_world_size()))
    try:
        yield distributed.get_rank()
    finally:
        _place.reset(token)
        distributed.destroy_process_group()


def shared_map(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> list[Result]:
    """Do `work` on every item, each on one rank, and give all ranks all the results in order."""
    rank, n_ranks = _place.get()
    own = items[rank::n_ranks]
    results = [work(item) for item in (progress(own, description) if rank == 0 else own)]
    if n_ranks == 1:
        return results
    from torch import distributed

    parts: list[Any] = [None] * n_ranks
    distributed.all_gather_object(parts, results)
    return [parts[index % n_ranks][index // n_ranks] for index in range(len(items))]


def on_first_rank(work: Callable[[], Result]) -> Result:
    """Do `work` once and give every rank its result, so that unlike machines cannot disagree."""
    rank, n_ranks = _place.get()
    box: list[Any] = [work() if rank == 0 else None]
    if n_ranks > 1:
        from torch import distributed

        distributed.broadcast_object_list(box)
    return box[0]
