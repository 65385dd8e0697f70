"""Read a DACAL model of format version 1.

Its classifier and decoder read a latent, of which the embedding was the product with `balance`. Current ones read the
embedding itself, so the inverse of `balance` is folded into their first matrices.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from ..._arrays.sampling import sample_rows
from ..rows import dense

_LANDMARKS = 8000
# Small enough to change no height that a plot shows.
_TIE_BREAK = 1e-6


def _layers(network: Mapping[str, Any], prefix: str) -> dict[str, NDArray]:
    return {name.removeprefix(prefix): array for name, array in network.items() if name.startswith(prefix)}


def _component_linkage(classifier: Mapping[str, Any]) -> NDArray[np.float64]:
    """Extend the linkage of the subtypes down to their components, which merge first and nearest first."""
    subtypes, linkage = classifier["subtype_of_component"], np.array(classifier["linkage"], float).reshape(-1, 4)
    if len(subtypes) == 1:
        return linkage
    linkage[:, 2] += _TIE_BREAK * np.arange(1, len(linkage) + 1)
    heights = squareform(hierarchy.cophenet(linkage)) if len(linkage) else np.zeros((1, 1))
    between, within = squareform(heights[np.ix_(subtypes, subtypes)]), pdist(classifier["means"])
    return hierarchy.linkage(np.where(between > 0, between, _TIE_BREAK * within / (1 + within)), "average")


def _check_shapes(entry: Mapping[str, Any], decoder: Mapping[str, NDArray]) -> None:
    """Version 1 has no checksum, so refuse at least what does not fit together or is not finite."""
    model, n_modelled = entry["model"], int(np.sum(entry["modelled"]))
    last = max(int(name.partition(".")[0]) for name in decoder)
    if not len(entry["genes"]) == len(entry["modelled"]) == entry["profiles"]["counts"].shape[1]:
        raise ValueError("its lists of genes differ in length")
    if {len(model["features"]["mean"]), len(model["features"]["scale"]), len(decoder[f"{last}.bias"])} != {n_modelled}:
        raise ValueError("its parts have unlike numbers of genes")
    if not all(
        np.isfinite(array).all() for part in ("features", "network", "classifier") for array in model[part].values()
    ):
        raise ValueError("it holds values that are not finite")


def upgrade(entry: Mapping[str, Any], adata: AnnData, key: str) -> dict[str, Any]:
    """Return the arrays of a current model."""
    model, recipe = entry["model"], entry["params"]["recipe"]
    features, network, classifier, balance = (model[part] for part in ("features", "network", "classifier", "balance"))
    inverse, dim = np.linalg.inv(balance), len(balance)

    decoder, encoder = _layers(network, "decoder."), _layers(network, "encoder.layers.")
    _check_shapes(entry, decoder)
    decoder["0.weight"] = np.hstack([decoder["0.weight"][:, :dim] @ inverse.T, decoder["0.weight"][:, dim:]])
    if encoder:
        last = max(int(name.partition(".")[0]) for name in encoder)
        encoder |= {name: encoder[name][:dim] for name in (f"{last}.weight", f"{last}.bias")}

    landmarks = None
    if np.shape(adata.obsm.get(f"X_{key}"))[1:] == (dim,):
        rows = sample_rows(np.arange(adata.n_obs), _LANDMARKS, np.random.default_rng(0))
        landmarks = dense(adata.obsm[f"X_{key}"], np.float32)[rows] @ inverse
    types = classifier["type_of_subtype"]
    return {
        "genes": entry["genes"],
        "projection": {
            "modelled": entry["modelled"],
            "features": {**features, "axes": features.get("components"), "clip": 10.0, "assay": "rna"},
            "network": {"state": encoder} if encoder else None,
        },
        "encoder": {"linear": balance},
        "decoder": {
            "layers": {"state": decoder},
            "of_counts": recipe["decode_counts"],
            "batch_latent": network["typical_batch_latent"],
        },
        "classifier": {
            "components": {
                "whitening": inverse @ classifier["whitening"],
                "gaussians": {name: classifier[name] for name in ("log_weights", "means", "precisions")},
                "linkage": _component_linkage(classifier),
                "n_types": types.max() + 1,
                "n_subtypes": len(types),
                "temperature": classifier["temperature"],
                "heights_are_probabilities": False,
            },
            "subtype_of_component": classifier["subtype_of_component"],
            "type_of_subtype": types,
        },
        "landmarks": landmarks,
        "correction": recipe["correction"],
        "profiles": {name: entry["profiles"][name] for name in ("counts", "exposures", "sizes")},
        "profile_types": types,
    }
