"""The i-vector challenge's trials, every model against every test: their key, and NIST's submission file."""

import bz2
import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speakerbox.io import hdf5
from speakerbox.io.lists.column_names import TARGET
from speakerbox.io.lists.columns import Vocabulary, open_list
from speakerbox.io.lists.scores import read_scores, read_scores_for
from speakerbox.io.lists.trials import Trials
from speakerbox.io.streams import Name, open_output
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.progress import progress

log = logging.getLogger(__name__)

SUBSETS = ("prog", "eval")
UNSCORED = len(SUBSETS)  # any other subset value; such trials count in no figure
KIND = "challenge-key"


@dataclass(frozen=True)
class ChallengeKey:
    models: np.ndarray  # (M,) UTF-8 ids
    tests: np.ndarray  # (T,)
    is_target: np.ndarray  # (M, T)
    subset: np.ndarray  # (M, T) places in SUBSETS, or UNSCORED

    def __post_init__(self) -> None:
        if not self.is_target.shape == self.subset.shape == (len(self.models), len(self.tests)):
            raise InputError("a key needs a label and a subset for each model and test")

    @property
    def ids(self) -> tuple[list[str], list[str]]:
        return [name.decode() for name in self.models], [name.decode() for name in self.tests]


def write_grid(
    name: Name,
    models: Sequence[str],
    tests: Sequence[str],
    kinds: np.ndarray | None = None,
    endings: Sequence[str | None] = ("",),
    *,
    separator: str = " ",
    header: str = "",
) -> None:
    """Write a line for each model and test. It ends as `endings[kinds[m, t]]` says, or is left out for None."""
    tails = np.array([[f"{test}{ending}\n".encode() for test in tests] for ending in endings], object)
    present = np.array([ending is not None for ending in endings])
    with open_output(name) as stream:
        stream.write(header.encode())
        for m, model in enumerate(models):
            row = tails[0] if kinds is None else tails[kinds[m], np.arange(len(tests))][present[kinds[m]]]
            stream.write(f"{model}{separator}".encode().join([b"", *row.tolist()]))


def _grid(source: str, vocabulary: Vocabulary, models: Sequence[str], tests: Sequence[str]) -> Trials:
    rows, columns = vocabulary.encode(models), vocabulary.encode(tests)
    return Trials(source, vocabulary, np.repeat(rows, len(columns)), np.tile(columns, len(rows)))


def _places(vocabulary: Vocabulary, ids: Sequence[str]) -> np.ndarray:
    """For each of the vocabulary's codes, its place among `ids`, or -1."""
    codes = vocabulary.encode(ids)
    places = np.full(len(vocabulary.ids), -1, np.int32)
    places[codes] = np.arange(len(codes))
    return places


def read_released_key(path: Path, models: Sequence[str], tests: Sequence[str]) -> ChallengeKey:
    """NIST's key, joined by id. It must hold each model against each test once."""
    vocabulary = Vocabulary()
    with open_list(path) as reader:
        if reader.layout.width != 4:
            raise InputError(f"{path}: expected exactly the four columns '<model> <test> target|nontarget prog|eval'")
        columns = ["enroll", "test", "label", "subset"]
        # The header's names are not documented, so unknown ones stand for this order.
        if places := reader.layout.positions(columns[:3]):
            columns = [columns[places.index(i) if i in places else 3] for i in range(4)]
        block = reader.read(columns, vocabulary)
    if block.label.max(initial=0) > TARGET:
        raise InputError(f"{path}: expected only target and nontarget as labels")

    cells = np.zeros(len(block.label), np.int64)
    for side, ids, codes in (("models", models, block.enroll), ("tests", tests, block.test)):
        places = _places(vocabulary, ids)[codes]
        if unknown := [vocabulary.ids[code] for code in np.unique(codes[places < 0])]:
            raise InputError(f"{path}: {len(unknown)} of its {side} are not in the corpus: {some(unknown)}")
        cells *= len(ids)
        cells += places
    counts = np.bincount(cells, minlength=len(models) * len(tests)).reshape(len(models), len(tests))
    for fault, wrong in (("missing", counts == 0), ("listed more than once", counts > 1)):
        if wrong.any():
            m, t = np.unravel_index(wrong.argmax(), wrong.shape)
            raise InputError(f"{path}: {wrong.sum()} trials are {fault}, the first being '{models[m]} {tests[t]}'")

    numbers, words = {"prog": 0, "progress": 0, "eval": 1, "evaluation": 1}, block.others["subset"]
    is_target, subset = np.empty(counts.shape, bool), np.empty(counts.shape, np.uint8)
    is_target.ravel()[cells] = block.label
    meanings = np.array([numbers.get(word.lower(), UNSCORED) for word in vocabulary.ids], np.uint8)
    subset.ravel()[cells] = meanings[words]
    if unscored := np.count_nonzero(subset == UNSCORED):
        others = some([vocabulary.ids[code] for code in np.unique(words[meanings[words] == UNSCORED])])
        if unscored == subset.size:
            raise InputError(f"{path}: expected prog or eval in the fourth column, found {others}")
        log.warning("%s: %d trials are in neither prog nor eval (%s) and count in no figure", path, unscored, others)
    return ChallengeKey(np.strings.encode(np.array(models)), np.strings.encode(np.array(tests)), is_target, subset)


def write_key(directory: Path, key: ChallengeKey) -> None:
    """Write key.h5, and key.prog and key.eval as ordinary keys."""
    hdf5.save(str(directory / "key.h5"), KIND, key)
    for number, name in enumerate(SUBSETS):
        if (inside := key.subset == number).any():
            kinds = np.where(inside, key.is_target, np.uint8(2))
            write_grid(directory / f"key.{name}", *key.ids, kinds, (" nontarget", " target", None))


def read_subset_scores(key_name: str, scores_name: Name) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The scores and labels of each subset that has trials, from one pass over the score file."""
    key = hdf5.load(key_name, KIND, ChallengeKey)
    scores = read_scores_for(scores_name, _grid(key_name, Vocabulary(), *key.ids))
    members = {name: np.flatnonzero(key.subset == number) for number, name in enumerate(SUBSETS)}
    return {name: (scores[cells], key.is_target.ravel()[cells]) for name, cells in members.items() if len(cells)}


def write_submission(scores_name: Name, output: str) -> tuple[int, int]:
    """Write the scores alone, by model and then by test, each sorted as strings. Returns the numbers of each."""
    trials, scores = read_scores(scores_name)
    ids = trials.vocabulary.ids
    sides = (trials.enroll, trials.test)
    models, tests = (sorted(ids[code] for code in np.flatnonzero(np.bincount(side))) for side in sides)
    table = np.full((len(models), len(tests)), np.nan) if len(models) * len(tests) == len(scores) else None
    if table is not None:
        table[_places(trials.vocabulary, models)[trials.enroll], _places(trials.vocabulary, tests)[trials.test]] = (
            scores
        )
    if table is None or np.isnan(table).any():
        raise InputError(
            f"{trials.source}: a submission needs one score for each of the {len(models)} models against each of the "
            f"{len(tests)} tests, but these {len(scores)} lack or repeat some"
        )
    with open_output(output) as file, bz2.open(file, "wb") if output.endswith(".bz2") else nullcontext(file) as stream:
        for row in progress(table, "writing", len(table)):
            stream.write(b"%f\n" * len(row) % tuple(row.tolist()))
    return len(models), len(tests)
