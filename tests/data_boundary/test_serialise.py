from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.typing import NDArray

from cellclone._data.fits import fit_entry, read_fit
from cellclone._models.serialise import stored


@dataclass(frozen=True)
class Part:
    sizes: tuple[int, ...] = stored("layer_sizes")
    weights: dict[str, NDArray[np.float32]] = stored("weights")


@dataclass(frozen=True)
class Whole:
    centres: NDArray[np.float32] = stored("means")
    names: pd.Index = stored("genes")
    cutoff: float = stored("threshold")
    parts: tuple[Part, ...] = stored("parts")
    spare: Part | None = stored("spare")


@pytest.fixture(params=["h5ad", "zarr"])
def saved(request, tmp_path):
    part = Part((3, 2), {"0.bias": np.ones(2, np.float32)})
    model = Whole(np.eye(2, dtype=np.float32), pd.Index(["a/b", "c"]), 0.25, (part, Part((), {})), None)
    path = tmp_path / f"fit.{request.param}"
    getattr(ad.AnnData(uns={"fit": fit_entry("dacal", {}, model)}), f"write_{request.param}")(path)
    return getattr(ad, f"read_{request.param}")(path)


def test_a_model_comes_back_from_a_file_with_its_types(saved):
    assert set(saved.uns["fit"]["model"]) == {"means", "genes", "threshold", "parts"}
    model = read_fit(saved, "fit", ["dacal"]).model(Whole)
    assert (model.cutoff, list(model.names), model.spare) == (0.25, ["a/b", "c"], None)
    assert [part.sizes for part in model.parts] == [(3, 2), ()]
    assert model.parts[0].weights["0.bias"].tolist() == [1, 1]
    np.testing.assert_array_equal(model.centres, np.eye(2))


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry["model"]["means"].fill(0),
        lambda entry: entry["model"].update(threshold=0.3),
        lambda entry: entry["model"]["parts"].pop("1"),
        lambda entry: entry.pop("model"),
        lambda entry: entry.pop("checksum"),
    ],
)
def test_any_change_to_a_model_is_refused(saved, damage):
    damage(saved.uns["fit"])
    with pytest.raises(ValueError, match="damaged"):
        read_fit(saved, "fit", ["dacal"]).model(Whole)
