"""A training and an evaluation set of vectors, and the error rates on the latter."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from harness import measure

import speakerbox as sb
from speakerbox.evaluation.clusters import grade_clusters
from speakerbox.io.lists.speakers import read_speakers


@dataclass
class Part:
    x: np.ndarray
    speakers: np.ndarray
    recordings: np.ndarray | None = None

    @classmethod
    def read(cls, stem):
        ids, x = sb.read_vectors(f"{stem}.ark")
        recordings = Path(f"{stem}.utt2reco").exists() and read_speakers(f"{stem}.utt2reco", ids, "recording")
        return cls(x, read_speakers(f"{stem}.utt2spk", ids), None if recordings is False else recordings)

    def take(self, rows):
        return Part(self.x[rows], self.speakers[rows], None if self.recordings is None else self.recordings[rows])


@dataclass
class Corpus:
    name: str
    dev: Part
    test: Part
    folder: Path | None = None

    @classmethod
    def read(cls, folder, name=None):
        folder = Path(folder).resolve()
        return cls(name or folder.name, Part.read(folder / "dev"), Part.read(folder / "eval"), folder)

    @classmethod
    def simulate(cls, work, options, name="simulated"):
        folder = tempfile.mkdtemp(dir=work)
        measure(f"speakerbox simulate {options} {folder}")
        return cls.read(folder, name)

    def train(self, command):
        """The model that a command line writes to MODEL, run in the corpus's folder."""
        with tempfile.TemporaryDirectory() as scratch:
            measure(f"W={scratch}; {command.replace('MODEL', '$W/model')}", cwd=self.folder)
            return sb.read_plda(f"{scratch}/model")

    def scorer(self, model, *groups, x=None):
        x = self.test.x if x is None else x
        if isinstance(model, sb.Transform):
            return sb.cosine_scorer(x, x, *groups, transform=model)
        return sb.plda_scorer(model, x, x, *groups)

    @cached_property
    def trials(self):
        """All pairs, but for those within one recording, and whether each is a target."""
        speakers, recordings = self.test.speakers, self.test.recordings
        pairs = np.triu(
            np.ones((len(speakers),) * 2, bool) if recordings is None else recordings[:, None] != recordings, 1
        )
        return pairs, (speakers[:, None] == speakers)[pairs]

    def eer(self, model, x=None):
        pairs, is_target = self.trials
        return 100 * sb.roc(self.scorer(model, x=x).matrix()[pairs], is_target).eer().value

    def false_alarms(self, model, threshold):
        pairs, is_target = self.trials
        return 100 * np.mean(self.scorer(model).matrix()[pairs][~is_target] >= threshold)

    def cosines(self):
        """Centred and whitened."""
        return self.eer(sb.estimate_centring(self.dev.x)), self.eer(sb.estimate_whitening(self.dev.x))

    def ari(self, labels, rows=slice(None)):
        return grade_clusters(labels[rows], self.dev.speakers[rows]).ari


def header(*names):
    print(f"\n| {' | '.join(names)} |\n|---{'|---:' * (len(names) - 1)}|")


def row(name, *values, digits=2):
    cells = (f"{v:,}" if isinstance(v, int) else "" if np.isnan(v) else f"{v:.{digits}f}" for v in values)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
