"""From a folder of mixed recordings to i-vectors, in Python and by the commands."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from sounds import assert_same_tables, table, voice

from speakerbox.features.mfcc import MfccOptions
from speakerbox.features.pipeline import FeatureOptions
from speakerbox.ivectors.gmm_init import UbmStart
from speakerbox.runtime.errors import InputError
from speakerbox.workflows import ivectors
from speakerbox.workflows.features import Recordings, compute_features
from speakerbox.workflows.utterances import Skipping

RECORDINGS = {"a.wav": (44100, 2), "b.flac": (16000, 1), "c.mp3": (22050, 2), "d.ogg": (48000, 1)}


def test_functions_give_what_the_commands_give(run, in_tmp):
    for seed, (name, (rate, channels)) in enumerate(RECORDINGS.items()):
        soundfile.write(name, np.tile(voice(2, rate, seed)[:, None] / 32768, channels), rate)
    Path("wav.scp").write_text("".join(f"{name[0]} {name}\n" for name in [*RECORDINGS, "missing.wav"]))

    recordings = Recordings(".", downmix=True, skip=Skipping(0.2, "skipped"))
    compute_features(recordings, "feats.ark", FeatureOptions(MfccOptions(num_ceps=5), norm="none"))
    ivectors.train_ubm("feats.ark", "ubm.h5", UbmStart(num_gauss=2), subsample=2)
    ivectors.train_extractor("ubm.h5", "feats.ark", "extractor.h5", ivector_dim=3)
    ivectors.extract_ivectors("extractor.h5", "feats.ark", "python.ark")
    assert [len(x) for x in table("feats.ark").values()] == [pytest.approx(69, abs=4)] * 4  # the loud third
    assert Path("skipped").read_text().startswith("m cannot read missing.wav")

    run("compute-feats", "--downmix", "--skip-bad", "--num-ceps=5", "--norm=none", ".", "feats2.ark")
    run("ubm-train", "--num-gauss=2", "--subsample=2", "feats2.ark", "ubm2.h5")
    run("extractor-train", "--ivector-dim=3", "ubm2.h5", "feats2.ark", "extractor2.h5")
    run("extract-ivectors", "extractor2.h5", "feats2.ark", "commands.ark")
    assert_same_tables("python.ark", "commands.ark")


def test_the_memory_estimate_is_held_to_the_processs_own_limit(monkeypatch):
    monkeypatch.setattr(ivectors, "memory_limit", lambda: 2 * 10**9)
    ivectors.announce_memory(2 * 10**9)
    with pytest.raises(InputError, match=r"needs about 2\.1 GB of memory, and the process may use 2\.0 GB"):
        ivectors.announce_memory(21 * 10**8)
