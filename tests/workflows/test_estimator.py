import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from training_sets import corpus

import speakerbox as sb

DEV = corpus(600, 60, dim=20)[0]


def test_it_works_with_clone_and_pipelines():
    estimator = clone(sb.SelfTrainedPlda(rank=5)).set_params(rank=4)
    pipeline = make_pipeline(StandardScaler(), estimator).fit(DEV.data)
    assert pipeline.transform(DEV.data).shape == (600, 4)
    assert adjusted_rand_score(DEV.labels, estimator.labels_) > 0.5
    np.testing.assert_array_equal(clone(pipeline).fit_predict(DEV.data), estimator.labels_)
    assert not hasattr(clone(estimator), "labels_")


def test_it_equals_the_functions_and_survives_saving(tmp_path):
    estimator, x = sb.SelfTrainedPlda().fit(DEV.data), DEV.data[:50]
    estimator.save(tmp_path / "plda.h5")
    loaded, model = sb.SelfTrainedPlda.load(tmp_path / "plda.h5"), sb.self_train(DEV.data)
    np.testing.assert_array_equal(loaded.score_matrix(x, x), sb.plda_scorer(model, x, x).matrix())
    normalised = sb.plda_scorer(model, x, x[::-1], cohort=DEV.data[50:]).matrix()
    np.testing.assert_allclose(loaded.score_pairs(x, x[::-1], cohort=DEV.data[50:]), normalised.diagonal(), atol=1e-4)


def test_all_labels_make_it_supervised():
    estimator = sb.SelfTrainedPlda().fit(DEV.data, DEV.speakers)
    np.testing.assert_allclose(estimator.model_.psi, sb.train_plda(DEV.data, DEV.labels).psi)


def test_mistakes_raise_input_errors():
    with pytest.raises(sb.InputError, match="not fitted"):
        sb.SelfTrainedPlda().transform(DEV.data)
    with pytest.raises(sb.InputError, match="no parameter ranks"):
        sb.SelfTrainedPlda().set_params(ranks=3)
    with pytest.raises(sb.InputError, match="for each of the 600 vectors"):
        sb.SelfTrainedPlda().fit(DEV.data, [1, 2])


def test_it_does_not_import_scikit_learn():
    program = "import sys, speakerbox as sb; sb.SelfTrainedPlda().get_params(); sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
