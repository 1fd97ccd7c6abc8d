"""Learn a PLDA speaker-verification back end from unlabelled vectors.

The names below are the public Python API. Each loads on first use, so that commands start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from speakerbox.clustering.affinity import ApOptions as ApOptions
    from speakerbox.clustering.affinity import affinity_propagation as affinity_propagation
    from speakerbox.clustering.agglomerative import average_linkage as average_linkage
    from speakerbox.clustering.agglomerative import dendrogram as dendrogram
    from speakerbox.clustering.graph import neighbour_graph as neighbour_graph
    from speakerbox.corpora.simulate import Population as Population
    from speakerbox.corpora.simulate import simulate as simulate
    from speakerbox.evaluation.calibration import Calibration as Calibration
    from speakerbox.evaluation.calibration import train_calibration as train_calibration
    from speakerbox.evaluation.metrics import OperatingPoint as OperatingPoint
    from speakerbox.evaluation.metrics import Roc as Roc
    from speakerbox.evaluation.metrics import actual_dcf as actual_dcf
    from speakerbox.evaluation.metrics import cllr as cllr
    from speakerbox.evaluation.metrics import roc as roc
    from speakerbox.features.mfcc import MfccOptions as MfccOptions
    from speakerbox.features.normalise import CmnOptions as CmnOptions
    from speakerbox.features.normalise import DeltaOptions as DeltaOptions
    from speakerbox.features.pipeline import FeatureOptions as FeatureOptions
    from speakerbox.features.vad import VadOptions as VadOptions
    from speakerbox.io.models.plda import read_plda as read_plda
    from speakerbox.io.models.plda import write_plda as write_plda
    from speakerbox.io.tables.access import read_vectors as read_vectors
    from speakerbox.io.tables.access import write_vectors as write_vectors
    from speakerbox.ivectors.gmm_init import UbmStart as UbmStart
    from speakerbox.plda.model import Plda as Plda
    from speakerbox.plda.shrinkage import Shrinkage as Shrinkage
    from speakerbox.plda.training import PldaOptions as PldaOptions
    from speakerbox.plda.training import train_plda as train_plda
    from speakerbox.runtime.errors import InputError as InputError
    from speakerbox.scoring.cosine import cosine_scorer as cosine_scorer
    from speakerbox.scoring.plda import plda_scorer as plda_scorer
    from speakerbox.scoring.scorers import Scorer as Scorer
    from speakerbox.scoring.search import Matches as Matches
    from speakerbox.scoring.search import search as search
    from speakerbox.selftrain.loop import self_train as self_train
    from speakerbox.selftrain.loop import self_training_rounds as self_training_rounds
    from speakerbox.selftrain.settings import Hints as Hints
    from speakerbox.vectors.similarity import cosine_similarity as cosine_similarity
    from speakerbox.vectors.transform import Transform as Transform
    from speakerbox.vectors.transform import estimate_centring as estimate_centring
    from speakerbox.vectors.transform import estimate_whitening as estimate_whitening
    from speakerbox.workflows.estimator import SelfTrainedPlda as SelfTrainedPlda
    from speakerbox.workflows.features import Recordings as Recordings
    from speakerbox.workflows.features import compute_features as compute_features
    from speakerbox.workflows.fusion import read_calibration as read_calibration
    from speakerbox.workflows.fusion import write_calibration as write_calibration
    from speakerbox.workflows.ivectors import extract_ivectors as extract_ivectors
    from speakerbox.workflows.ivectors import train_extractor as train_extractor
    from speakerbox.workflows.ivectors import train_ubm as train_ubm
    from speakerbox.workflows.utterances import Skipping as Skipping
    from speakerbox.workflows.vectors import load_vectors as load_vectors

_MODULES = {
    "clustering.affinity": "ApOptions affinity_propagation",
    "clustering.agglomerative": "average_linkage dendrogram",
    "clustering.graph": "neighbour_graph",
    "corpora.simulate": "Population simulate",
    "evaluation.calibration": "Calibration train_calibration",
    "evaluation.metrics": "OperatingPoint Roc actual_dcf cllr roc",
    "features.mfcc": "MfccOptions",
    "features.normalise": "CmnOptions DeltaOptions",
    "features.pipeline": "FeatureOptions",
    "features.vad": "VadOptions",
    "io.models.plda": "read_plda write_plda",
    "io.tables.access": "read_vectors write_vectors",
    "ivectors.gmm_init": "UbmStart",
    "plda.model": "Plda",
    "plda.shrinkage": "Shrinkage",
    "plda.training": "PldaOptions train_plda",
    "runtime.errors": "InputError",
    "scoring.cosine": "cosine_scorer",
    "scoring.plda": "plda_scorer",
    "scoring.scorers": "Scorer",
    "scoring.search": "Matches search",
    "selftrain.loop": "self_train self_training_rounds",
    "selftrain.settings": "Hints",
    "vectors.similarity": "cosine_similarity",
    "vectors.transform": "Transform estimate_centring estimate_whitening",
    "workflows.estimator": "SelfTrainedPlda",
    "workflows.features": "Recordings compute_features",
    "workflows.fusion": "read_calibration write_calibration",
    "workflows.ivectors": "extract_ivectors train_extractor train_ubm",
    "workflows.utterances": "Skipping",
    "workflows.vectors": "load_vectors",
}
_HOME = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:  # type checkers take the names above, and no others
    __all__ = sorted(_HOME)

    def __getattr__(name: str) -> Any:
        if name not in _HOME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOME, "__version__"]
