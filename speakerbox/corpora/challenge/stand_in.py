"""A simulated stand-in for the i-vector challenge's corpus, in the layout of NIST's files."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from string import ascii_lowercase

import numpy as np

from speakerbox.corpora.challenge import layout as challenge
from speakerbox.corpora.challenge.layout import VectorSet
from speakerbox.corpora.challenge.trials import SUBSETS, write_grid
from speakerbox.corpora.simulate import Population, record, simulate, speaker_sizes
from speakerbox.io.atomic import output_folder
from speakerbox.io.lists.text import write_lines
from speakerbox.io.streams import open_output
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.progress import progress

STRANGERS = 0.15  # the share of the stand-in's test vectors whose speakers have no model
PROGRESS = 0.4  # the share of its trials in the progress subset


def _write_files(directory: Path, sets: Mapping[str, VectorSet], speakers: Mapping[str, Sequence[str]]) -> None:
    """Write all of the challenge's files, given its three sets and each vector's speaker."""
    for name, vectors in sets.items():
        count, dim = vectors.data.shape
        line = "%s,%.2f," + " ".join(["%.7g"] * dim) + "\n"
        rows = zip(vectors.ids, vectors.durations, vectors.data, strict=True)
        with open_output(directory / f"{name}_ivectors.csv") as stream:
            stream.write(f"{','.join(challenge.VECTOR_COLUMNS)}[{dim}]\n".encode())
            for key, duration, values in progress(rows, f"writing {name}", count):
                stream.write((line % (key, duration, *values.tolist())).encode())

    models: dict[str, list[str]] = {}
    for speaker, key in sorted(zip(speakers["model"], sets["model"].ids, strict=True)):
        models.setdefault(speaker, []).append(key)
    header = f"{','.join(challenge.MODEL_COLUMNS)}[{max(map(len, models.values()))}]"
    write_lines(directory / challenge.MODELS, [header, *(f"{m},{' '.join(keys)}" for m, keys in models.items())])
    labels = zip(sets["dev"].ids, speakers["dev"], strict=True)
    write_lines(directory / challenge.LABELS, [",".join(row) for row in (challenge.LABEL_COLUMNS, *labels)])

    tests, owners = zip(*sorted(zip(sets["test"].ids, speakers["test"], strict=True)), strict=True)
    is_target = np.array(list(models))[:, None] == np.array(owners)
    is_eval = np.random.default_rng(0).random(is_target.shape, np.float32) >= PROGRESS
    endings = [f"\t{label}\t{subset}" for subset in SUBSETS for label in ("nontarget", "target")]
    kinds, header = is_eval * np.uint8(2) + is_target, "modelid\ttestid\ttargettype\tsubset\n"
    write_grid(directory / challenge.KEY, list(models), tests, kinds, endings, separator="\t", header=header)


def write_stand_in(
    directory: Path, population: Population, dev: tuple[int, int], model: tuple[int, int], tests: int, skew: float
) -> None:
    """Simulate the challenge. `dev` and `model` are numbers of vectors and of speakers."""
    if model[1] < 2:
        raise InputError("the challenge's layout needs at least 2 target speakers")
    rng = np.random.default_rng([population.seed, 4])
    strangers = int(STRANGERS * tests)
    voices = rng.standard_normal((model[1] + strangers, population.rank), dtype=np.float32)
    enrolled = np.repeat(np.arange(model[1]), speaker_sizes(rng, *model, skew=0))
    tested = np.append(rng.integers(model[1], size=tests - strangers), model[1] + np.arange(strangers))
    corpora = [
        simulate(population, *dev, skew=skew, name="dev"),
        record(population, voices, rng.permutation(enrolled), "model"),
        record(population, voices, rng.permutation(tested), "test"),
    ]
    ids = iter(_letter_ids(rng, dev[0] + model[0] + tests))
    sets = {c.name: VectorSet(list(islice(ids, len(c.data))), c.durations, c.data) for c in corpora}
    speakers = {c.name: [f"{'d' if c.name == 'dev' else 'm'}{label:04d}" for label in c.labels] for c in corpora}
    with output_folder(directory):
        _write_files(directory, sets, speakers)


def _letter_ids(rng: np.random.Generator, count: int) -> list[str]:
    """Distinct random words. Their first letter keeps them from spelling a label or a column's name."""
    width = 4
    while 26**width < count:
        width += 1
    digits = rng.choice(26**width, count, replace=False)[:, None] // 26 ** np.arange(width) % 26
    return ["x" + "".join(word) for word in np.array(list(ascii_lowercase))[digits].tolist()]
