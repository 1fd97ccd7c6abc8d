"""The warning that vectors are not of the kind that a model was trained on."""

import numpy as np
import pytest

from speakerbox import estimate_whitening, read_plda, read_vectors, train_plda
from speakerbox.io.lists.speakers import read_speakers
from speakerbox.io.models.kaldi_plda import export_kaldi_plda
from speakerbox.scoring.mismatch import mismatch
from speakerbox.vectors.transform import length_normalise

LABELS = np.arange(60).repeat(12)


def draw(seed, offset):
    rng = np.random.default_rng(seed)
    return offset + 2 * (rng.normal(size=(60, 30))[LABELS] + rng.normal(size=(len(LABELS), 30)))


@pytest.mark.parametrize("offset", [0, 3, 20])
def test_other_kinds_are_noticed_and_other_speakers_are_not(offset):
    model, x = train_plda(draw(0, offset), LABELS), draw(1, offset)
    for same in (x, x[:1], x[:12], x[[0] * 3]):
        assert mismatch(model, same) is None
    for other in (estimate_whitening(x).apply(x), length_normalise(x), 10 * x, x - 8):
        assert mismatch(model, other)


def test_shorter_ivectors_of_unseen_speech_get_no_warning():
    assert mismatch(train_plda(draw(0, 0), LABELS), draw(1, 0) / 5) is None


def test_a_bare_kaldi_model_notices_unprepared_vectors(tmp_path):
    model, x = train_plda(draw(0, 1), LABELS), draw(1, 1)
    export_kaldi_plda(tmp_path, model)
    bare, prepared = read_plda(str(tmp_path / "plda")), model.transform.apply(x) * 30**0.5
    assert mismatch(bare, x) and mismatch(bare, length_normalise(prepared))
    assert mismatch(bare, prepared) is None
    assert mismatch(bare, prepared.reshape(60, 12, 30).mean(axis=1), means=True) is None


@pytest.mark.parametrize("name", ["ivector-phone", "neural-learners"])
def test_no_real_speaker_gets_the_warning(shared, name):
    dev, test = (read_vectors(shared / f"data/vectors/{name}/{part}.ark") for part in ("dev", "eval"))
    model = train_plda(dev.data, read_speakers(str(shared / f"data/vectors/{name}/dev.utt2spk"), dev.ids))
    speakers = read_speakers(str(shared / f"data/vectors/{name}/eval.utt2spk"), test.ids)
    assert not any(mismatch(model, test.data[speakers == k]) for k in range(0, 125, 3))
