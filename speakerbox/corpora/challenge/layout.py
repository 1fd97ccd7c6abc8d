"""The files of NIST's 2014 i-vector challenge: reading them, and turning them into a recipe's data folder."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speakerbox.corpora.challenge.trials import SUBSETS, read_released_key, write_grid, write_key
from speakerbox.io.atomic import output_folder, remove
from speakerbox.io.lists.text import once_each, open_rows, parse_duration, parse_number, pick_columns, write_rows
from speakerbox.io.tables.access import write_vectors
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.progress import progress

log = logging.getLogger(__name__)

SETS = ("dev", "model", "test")  # each in <set>_ivectors.csv
MODELS = "target_speaker_models.csv"
LABELS = "development_data_labels.csv"
KEY = "ivec14_sre_trial_key_release.tsv"

VECTOR_COLUMNS = ("ivectorid", "duration_secs", "values")
MODEL_COLUMNS = ("target_speaker_modelid", "model_ivectorids")
LABEL_COLUMNS = ("ivectorid", "speaker_id")


@dataclass(frozen=True)
class VectorSet:
    ids: list[str]
    durations: np.ndarray  # (N,) seconds
    data: np.ndarray  # (N, D)


def _read_csv(path: Path, columns: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's place, for messages, and its `columns`, found by name. The first must be a unique id."""
    layout, lines = open_rows(path, columns)
    if not layout.header:
        raise InputError(f"{path}: expected a header row with the columns {', '.join(columns)}")
    where = None
    for number, row in once_each(path, pick_columns(layout, lines, columns)):
        _check_id(row[0], where := f"{path}, line {number}")
        yield where, row
    if where is None:
        raise InputError(f"{path}: no rows below the header")


def _check_id(name: str, where: str) -> None:
    if len(name.split()) > 1:
        raise InputError(f"{where}: expected an id without blanks, found {name[:80]!r}")


def read_vector_set(path: Path) -> VectorSet:
    """One of the three `*_ivectors.csv` files."""
    ids, durations = [], []
    rows: list[np.ndarray] = []
    for where, (name, duration, values) in progress(_read_csv(path, VECTOR_COLUMNS), f"reading {path.name}"):
        ids.append(name)
        durations.append(parse_duration(duration, where))
        rows.append(_parse_values(values, where))
        if len(rows[-1]) != len(rows[0]):
            raise InputError(f"{where}: '{name}' has {len(rows[-1])} values, but '{ids[0]}' has {len(rows[0])}")
    return VectorSet(ids, np.array(durations), np.stack(rows))


def _parse_values(text: str, where: str) -> np.ndarray:
    try:
        values = np.loadtxt([text], np.float32, comments=None, ndmin=1)
        if np.isfinite(values).all():
            return values
    except ValueError:
        pass
    for value in text.split():
        parse_number(value, where)  # names the one at fault
    raise InputError(f"{where}: expected plain numbers that fit single precision")


def read_models(path: Path, vector_ids: Sequence[str]) -> dict[str, list[str]]:
    """Each target speaker's vectors. Speakers and vectors alike come sorted."""
    free, known, models = set(vector_ids), set(vector_ids), {}
    for where, (model, names) in _read_csv(path, MODEL_COLUMNS):
        models[model] = sorted(names.split())
        for name in models[model]:
            if name not in free:
                raise InputError(f"{where}: '{name}' is {'listed twice' if name in known else 'not a model vector'}")
            free.remove(name)
    if free:
        raise InputError(f"{path}: {len(free)} model vectors belong to no speaker: {some(sorted(free))}")
    return dict(sorted(models.items()))


def read_labels(path: Path, vector_ids: Sequence[str]) -> dict[str, str]:
    """The speaker of each development vector."""
    labels = {}
    for where, (name, speaker) in _read_csv(path, LABEL_COLUMNS):
        _check_id(speaker, where)
        labels[name] = speaker
    if missing := [name for name in vector_ids if name not in labels]:
        raise InputError(f"{path}: no speaker for {len(missing)} of the development vectors: {some(missing)}")
    if extra := len(labels) - len(vector_ids):
        log.warning("%s: ignored the labels of %d ids that are not development vectors", path, extra)
    return {name: labels[name] for name in vector_ids}


def find_files(corpus: Path) -> dict[str, Path]:
    """The challenge's files in `corpus` or a folder within it, in any letter case, gzipped or not."""
    required = [*(f"{name}_ivectors.csv" for name in SETS), MODELS]
    found: dict[str, Path] = {}
    for path in [*sorted(corpus.glob("*")), *sorted(corpus.glob("*/*"))]:
        name = path.name.lower().removesuffix(".gz")
        if name in (*required, LABELS, KEY) and found.setdefault(name, path) != path:
            raise InputError(f"{corpus} holds {name} twice, as {found[name]} and {path}; keep one")
    if missing := [name for name in required if name not in found]:
        raise InputError(f"{corpus}: not the i-vector challenge's folder: found no {', '.join(missing)}")
    return found


def prepare(corpus: Path, directory: Path) -> None:
    """Write the data folder. Its files appear together, or not at all."""
    files = find_files(corpus)
    sets = {name: read_vector_set(files[f"{name}_ivectors.csv"]) for name in SETS}
    dim = sets["dev"].data.shape[1]
    for name, vectors in sets.items():
        if (own := vectors.data.shape[1]) != dim:
            raise InputError(f"{files[f'{name}_ivectors.csv']}: {own} dimensions, but the development set has {dim}")
    models, tests = read_models(files[MODELS], sets["model"].ids), sorted(sets["test"].ids)
    labels = read_labels(files[LABELS], sets["dev"].ids) if LABELS in files else None
    key = read_released_key(files[KEY], list(models), tests) if KEY in files else None

    with output_folder(directory):
        for stale in ("dev.utt2spk", "key.h5", *(f"key.{subset}" for subset in SUBSETS)):
            remove(directory / stale)
        for name, vectors in sets.items():
            write_vectors(f"ark:{directory.absolute() / name}.ark", vectors.ids, vectors.data)
            write_rows(directory / f"{name}.utt2dur", zip(vectors.ids, vectors.durations.tolist(), strict=True))
        write_rows(directory / "model.spk2utt", ([model, *names] for model, names in models.items()))
        write_grid(directory / "trials", list(models), tests)
        if labels:
            write_rows(directory / "dev.utt2spk", labels.items())
        if key:
            write_key(directory, key)
        _write_validation(directory, models)
        write_rows(directory / "sizes", [("dim", dim), *((name, len(vectors.ids)) for name, vectors in sets.items())])
    log.info("%d models against %d tests; key: %s; labels: %s", len(models), len(tests), bool(key), bool(labels))


def _write_validation(directory: Path, models: Mapping[str, list[str]]) -> None:
    """Liu, Yu and Li's protocol on the model vectors (section 3.1).

    Single enrolment is every pair of model.utt2spk. In multiple enrolment a speaker enrols with all its vectors but
    the last in alphabetical order, and meets every vector that it did not enrol with.
    """
    owners = sorted((name, model) for model, names in models.items() for name in names)
    write_rows(directory / "model.utt2spk", owners)
    place = {name: i for i, (name, _) in enumerate(owners)}
    enrolled = {model: names for model, names in models.items() if len(names) > 1}
    write_rows(directory / "multiple.spk2utt", ([model, *names[:-1]] for model, names in enrolled.items()))
    kinds = np.zeros((len(enrolled), len(place)), np.uint8)
    for row, names in zip(kinds, enrolled.values(), strict=True):
        row[[place[name] for name in names]] = [2] * (len(names) - 1) + [1]
    write_grid(directory / "multiple.key", list(enrolled), list(place), kinds, (" nontarget", " target", None))
