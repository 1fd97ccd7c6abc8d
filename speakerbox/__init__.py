"""Learn a PLDA speaker-verification back end from unlabelled vectors.

The names below are the public Python API. Each loads on first use, so that commands start quickly.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "errors": ("InputError",),
    "io.tables": ("read_vectors", "write_vectors"),
    "io.models": ("read_plda", "write_plda"),
    "backend.transform": ("Transform", "estimate_centring", "estimate_whitening"),
    "backend.plda": ("Plda",),
    "backend.plda_training": ("PldaOptions", "train_plda"),
    "backend.cluster_training": ("Hints",),
    "backend.self_training": ("self_train", "self_training_rounds"),
    "backend.similarity": ("cosine_similarity",),
    "backend.affinity": ("ApOptions", "affinity_propagation"),
    "backend.scoring": ("cosine_scorer",),
    "backend.plda_scoring": ("plda_scorer",),
    "evaluation.metrics": ("OperatingPoint", "roc"),
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
