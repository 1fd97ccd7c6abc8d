"""The main job as a scikit-learn estimator. scikit-learn itself is not needed."""

import inspect
from typing import Any, Self

import numpy as np

from speakerbox.io.models.plda import read_plda, write_plda
from speakerbox.io.streams import Name
from speakerbox.plda.model import Plda
from speakerbox.plda.training import PldaOptions, train_plda
from speakerbox.runtime.errors import InputError
from speakerbox.scoring.normalisation import COHORT_TOP
from speakerbox.scoring.plda import plda_scorer
from speakerbox.selftrain.loop import learn
from speakerbox.selftrain.settings import Hints, Settings, describe_speakers
from speakerbox.vectors.transform import as_matrix, check_vectors


class NotFittedError(InputError, AttributeError):
    """Both a ValueError and an AttributeError, as scikit-learn's is."""


class SelfTrainedPlda:
    """Learns PLDA from unlabelled vectors.

    `fit` sets `model_`, `labels_` (-1 for junk), `confidence_`, `report_`, `n_speakers_` and `n_features_in_`.
    """

    def __init__(
        self, preset: str = "default", rank: int | None = None, rounds: int | None = None, adapt: Plda | None = None
    ) -> None:
        self.preset, self.rank, self.rounds, self.adapt = preset, rank, rounds, adapt

    def fit(self, X: Any, y: Any = None, *, recordings: Any = None, seconds: Any = None) -> Self:
        """`y` may give some speakers, with -1 or None for the unknown. If it gives all, training is supervised."""
        x, options = check_vectors(X), PldaOptions(self.preset, self.rank)
        hints = Hints(y, seconds, self.adapt, recordings)
        hints.check(x)
        if y is not None and hints.known.min() >= 0 and recordings is None and seconds is None:
            self.model_, self.labels_ = train_plda(x, hints.known, options, adapt=self.adapt), hints.known
            self.confidence_: np.ndarray | None = np.ones(len(x))
            self.report_ = describe_speakers(self.labels_)
        else:
            result = learn(x, Settings(options, hints, rounds=self.rounds))
            self.model_, self.labels_, self.report_ = result.model, result.labels, result.report
            self.confidence_ = result.confidence
        self.n_speakers_, self.n_features_in_ = self.report_["speakers"], x.shape[1]
        return self

    def fit_predict(self, X: Any, y: Any = None, **hints: Any) -> np.ndarray:
        return self.fit(X, y, **hints).labels_

    def fit_transform(self, X: Any, y: Any = None, **hints: Any) -> np.ndarray:
        return self.fit(X, y, **hints).transform(X)

    def transform(self, X: Any) -> np.ndarray:
        """The vectors in the space where the within-speaker covariance is I, the best direction first."""
        x = as_matrix(X)
        if not np.isfinite(x).all():
            raise InputError("the vectors hold NaN or infinity")
        return self._model().project(x)

    def score_matrix(self, enroll: Any, test: Any, cohort: Any = None, cohort_top: int = COHORT_TOP) -> np.ndarray:
        """The score of each enrolment vector (row) against each test vector, normalised if there is a `cohort`."""
        return plda_scorer(self._model(), enroll, test, cohort=cohort, cohort_top=cohort_top).matrix()

    def score_pairs(self, enroll: Any, test: Any, cohort: Any = None, cohort_top: int = COHORT_TOP) -> np.ndarray:
        """The score of enroll[i] against test[i]."""
        scorer = plda_scorer(self._model(), enroll, test, cohort=cohort, cohort_top=cohort_top)
        if len(enroll) != len(test):
            raise InputError(f"expected as many test vectors as enrolment vectors, got {len(test)} and {len(enroll)}")
        return scorer.pairs(np.arange(len(test)), np.arange(len(test)))

    def save(self, name: Name) -> None:
        """Write the model as the commands read it."""
        write_plda(name, self._model())

    @classmethod
    def load(cls, name: Name) -> Self:
        """An estimator that transforms and scores. A model file holds no labels."""
        estimator = cls()
        estimator.model_ = read_plda(name)
        estimator.n_features_in_ = len(estimator.model_.transform.mean)
        return estimator

    def _model(self) -> Plda:
        if not hasattr(self, "model_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit or load first")
        return self.model_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := sorted(params.keys() - self.get_params().keys()):
            raise InputError(f"there is no parameter {unknown[0]}; there are {', '.join(self.get_params())}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}(preset={self.preset!r}, rank={self.rank}, rounds={self.rounds})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags  # only scikit-learn calls this

        return Tags("clusterer", TargetTags(required=False), TransformerTags(preserves_dtype=["float64", "float32"]))
