"""Learn a PLDA speaker-verification back end from unlabelled vectors.

The names below are the public Python API. Each loads on first use, so that commands start quickly.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "runtime.errors": ("InputError",),
    "io.tables.access": ("read_vectors", "write_vectors"),
    "io.models.plda": ("read_plda", "write_plda"),
    "vectors.transform": ("Transform", "estimate_centring", "estimate_whitening"),
    "plda.model": ("Plda",),
    "plda.training": ("PldaOptions", "train_plda"),
    "selftrain.cluster_training": ("Hints",),
    "selftrain.loop": ("self_train", "self_training_rounds"),
    "vectors.similarity": ("cosine_similarity",),
    "clustering.affinity": ("ApOptions", "affinity_propagation"),
    "scoring.scorers": ("cosine_scorer",),
    "scoring.plda": ("plda_scorer",),
    "evaluation.metrics": ("OperatingPoint", "roc"),
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
