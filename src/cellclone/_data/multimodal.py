"""Build, read and write a MuData without needless warnings."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from anndata import AnnData
from mudata import MuData


@contextmanager
def quiet_mudata() -> Iterator[None]:
    """Hide mudata's notices that the caller cannot act on, and undo any filters set within."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "From 0.4 .update", FutureWarning)
        # Copy numbers by gene share their names with the RNA, and no call looks features up across modalities.
        warnings.filterwarnings("ignore", ".*var_names (are|should) ", UserWarning)
        yield


def new_mudata(mods: dict[str, AnnData]) -> MuData:
    """Wrap the modalities."""
    with quiet_mudata():
        return MuData(mods)
