"""What a new user gets wrong when training a back end."""

import re
from pathlib import Path

import numpy as np
import pytest

from speakerbox import (
    InputError,
    read_plda,
    read_vectors,
    self_train,
    write_vectors,
)
from speakerbox.io.models.plda import read_transform

pytestmark = [pytest.mark.usefixtures("in_small_corpus"), pytest.mark.filterwarnings("error::RuntimeWarning")]


def change_dev(change):
    ids, x = read_vectors("dev.ark")
    write_vectors("dev.ark", ids, change(x))


def test_durations_with_the_papers_method_are_refused_before_clustering(run):
    result = run("plda-self-train", "--preset=paper", "--utt2dur=dev.utt2dur", "dev.ark", "out", ok=False)
    assert "does not use durations" in result.stderr and "round 1" not in result.stderr


@pytest.mark.parametrize("scale", [2.0**-39, 2.0**33])
def test_within_those_limits_the_scale_changes_nothing(scale):
    x = read_vectors("dev.ark").data
    np.testing.assert_allclose(self_train(x * scale).psi, self_train(x).psi, rtol=1e-3)


def test_one_corrupt_vector_does_not_ruin_a_model_silently():
    x = read_vectors("dev.ark").data.copy()
    x[16] *= 1e5
    with pytest.raises(InputError, match=r"vector 17 of 200 is .* times as long as the median"):
        self_train(x)


@pytest.mark.parametrize(
    ("preset", "message"), [("default", "rank is 12: floored 2 directions"), ("paper", "have rank 12: dropped 2")]
)
def test_dead_directions_are_counted(run, preset, message):
    change_dev(lambda x: np.column_stack([x, x[:, 0], np.ones(len(x), x.dtype)]))
    assert message in run("plda-train", "--preset", preset, "dev.ark", "dev.utt2spk", "out").stderr


def test_too_few_vectors_for_the_papers_model_name_the_options_that_help(run):
    change_dev(lambda x: np.random.default_rng(0).normal(size=(len(x), 300)))
    stderr = run("plda-train", "--preset=paper", "dev.ark", "dev.utt2spk", "out").stderr
    assert "200 vectors of 300 dimensions have rank 199" in stderr
    assert "at most 160 of 199 dimensions" in stderr and "use the default preset, or whiten to fewer" in stderr


def test_a_quantile_gives_each_round_its_own_preference(run):
    stderr = run(
        "plda-self-train", "--preset=paper", "--rounds=2", "--preference-quantile=0.8", "dev.ark", "out"
    ).stderr
    first, second = map(float, re.findall(r"clusters of \d+ to \d+ .*; preference (\S+);", stderr))
    x = read_transform("white.h5").apply(read_vectors("dev.ark").data)
    assert first == pytest.approx(np.quantile((x @ x.T)[np.triu_indices(200, 1)], 0.8), abs=1e-3)
    assert abs(second - first) > 0.01


def test_labels_for_only_some_vectors(run):
    ids, x = read_vectors("dev.ark")
    write_vectors("some.ark", ids[:150], x[:150])
    lines = [line for line in Path("dev.utt2spk").read_text().splitlines(True) if line.split()[0] in ids[:150]]
    Path("some").write_text("".join(lines) + "stranger.wav a\n")
    log = run("plda-train", "--skip-unlabelled", "dev.ark", "some", "a.h5").stderr
    assert "warning: some: 150 of its 151 utterances are among the 200 vectors" in log
    run("plda-train", "some.ark", "some", "b.h5")
    np.testing.assert_array_equal(read_plda("a.h5").psi, read_plda("b.h5").psi)
