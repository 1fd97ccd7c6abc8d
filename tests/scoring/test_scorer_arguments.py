"""What a Python caller gets wrong when making a scorer."""

from functools import partial

import numpy as np
import pytest

from speakerbox import InputError, Plda, Transform, cosine_scorer, plda_scorer
from speakerbox.io.tables.access import Vectors
from speakerbox.scoring.search import search

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X = np.random.default_rng(0).normal(size=(20, 4))
MODEL = Plda(Transform(np.zeros(4), None), np.zeros(4), np.eye(4), np.ones(4))
both_scorers = pytest.mark.parametrize("scorer", [cosine_scorer, partial(plda_scorer, MODEL)], ids=["cosine", "plda"])


@both_scorers
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"test": X * np.nan}, "NaN"),
        ({"test": X * np.arange(20)[:, None]}, "vector 1 of 20 is all zeros"),
        ({"test": X[0]}, "rows of a"),
        ({"test": Vectors(list("abcd"), X[:4])}, "got a Vectors"),
        ({"test": X.astype(str)}, "matrix of numbers"),
        ({"test": X[:, :3]}, "dimensions"),
        ({"enroll_groups": [[0, 20]]}, "from 0 to 19"),
        ({"enroll_groups": [[0], []]}, "no vectors"),
        ({"enroll_groups": [0, 0, 1]}, "lists of row numbers"),
        ({"test_groups": [["a"]]}, "lists of row numbers"),
        ({"test_groups": [[0.5]]}, "lists of row numbers"),
        ({"cohort": "dev.ark"}, "got a str"),
        ({"cohort": X[:1]}, "at least 2"),
        ({"cohort": X, "cohort_top": 0.5}, "whole number"),
    ],
)
def test_wrong_arguments_are_input_errors(scorer, arguments, message):
    with pytest.raises(InputError, match=message):
        scorer(**{"enroll": X, "test": X} | arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plda_scorer("plda.h5", X, X), "expected a Plda"),
        (lambda: plda_scorer(MODEL, X, X, mode="mean"), "joint, vector-mean"),
        (lambda: plda_scorer(MODEL, X, X, kaldi_norm=True), "model, simple, none"),
        (lambda: plda_scorer(MODEL, X, X, enroll_counts=np.ones(3)), "each of the 20"),
        (lambda: plda_scorer(MODEL, X[:, :3], X[:, :3]), "takes 4"),
        (lambda: cosine_scorer(X, X, transform="whiten.h5"), "expected a Transform"),
        (lambda: cosine_scorer(X, X).pairs([0], [20]), "from 0 to 19"),
        (lambda: search(MODEL), "expected a scorer"),
        (lambda: search(cosine_scorer(X, X), 0), "from 1 up"),
        (lambda: search(cosine_scorer(X[:0], X)), "at least one"),
    ],
)
def test_other_mistakes(call, message):
    with pytest.raises(InputError, match=message):
        call()


@both_scorers
@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_quantised_vectors_score_as_their_values(scorer, dtype):
    x = np.clip(40 * X, -127, 127).astype(dtype)
    np.testing.assert_allclose(scorer(x, x).matrix(), scorer(x.astype(float), x.astype(float)).matrix(), atol=1e-5)
