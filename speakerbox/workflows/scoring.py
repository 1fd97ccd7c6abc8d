"""From files of vectors and models to score files and lists of matches."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from speakerbox.io.lists.text import read_lists
from speakerbox.io.streams import Name, open_output
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.jobs import Job
from speakerbox.scoring.cosine import cosine_scorer
from speakerbox.scoring.mismatch import mismatch
from speakerbox.scoring.normalisation import COHORT_TOP
from speakerbox.scoring.plda import KaldiNorm, Mode, plda_scorer
from speakerbox.scoring.scorers import Groups, Scorer
from speakerbox.scoring.search import search_in_blocks
from speakerbox.scoring.tiles import TileCache
from speakerbox.workflows.vectors import load_vectors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Side:
    """The enrolments or the tests: the ids that trials use, the vectors, and the rows that make up each id."""

    source: str
    ids: list[str]
    data: np.ndarray
    groups: Groups = None
    bad: Sequence[str] = ()  # ids that were skipped


def read_sides(*tables: tuple[str, str | None], skip_bad: bool = False) -> list[Side]:
    """Read each table of vectors, only once if it is named twice, and group it by the spk2utt given with it."""
    loaded = {spec: load_vectors(spec, skip_bad) for spec in dict(tables)}

    def side(spec: str, spk2utt: str | None) -> Side:
        vectors = loaded[spec]
        if spk2utt is None:
            return Side(spec, vectors.ids, vectors.data, None, vectors.skipped)
        lists = read_lists(spk2utt, known=[*vectors.ids, *vectors.skipped])
        rows = {name: row for row, name in enumerate(vectors.ids)}
        if unknown := sorted({name for names in lists.values() for name in names} - rows.keys() - {*vectors.skipped}):
            hint = f"; if it is an utt2spk, give --columns={spk2utt}=utterance,speaker" * (lists.keys() <= rows.keys())
            raise InputError(f"{spk2utt}: {len(unknown)} of its utterances are not in {spec}: {some(unknown)}{hint}")
        groups = {speaker: [rows[name] for name in names if name in rows] for speaker, names in lists.items()}
        if bad := [speaker for speaker, group in groups.items() if not group]:
            log.warning("%s: no vector is left for %d speakers: %s", spk2utt, len(bad), some(bad))
        if len(bad) == len(groups):
            raise InputError(f"{spk2utt}: no speakers")
        return Side(spec, list(filter(groups.get, groups)), vectors.data, list(filter(None, groups.values())), bad)

    return [side(*table) for table in tables]


@dataclass(frozen=True)
class Inputs:
    """Both sides, and the cohort to normalise their scores against."""

    enroll: Side
    test: Side
    cohort: Side | None = None
    cohort_top: int = COHORT_TOP

    def check_dimension(self, dim: int, owner: str) -> None:
        for side in filter(None, (self.enroll, self.test, self.cohort)):
            if side.data.shape[1] != dim:
                raise InputError(f"{side.source} has {side.data.shape[1]} dimensions, but {owner} {dim} dimensions")


def read_inputs(
    enroll: str,
    test: str,
    *,
    enroll_map: str | None = None,
    test_map: str | None = None,
    cohort: str | None = None,
    cohort_top: int = COHORT_TOP,
    skip_bad: bool = False,
) -> Inputs:
    tables = [(enroll, enroll_map), (test, test_map)] + ([(cohort, None)] if cohort else [])
    sides = read_sides(*tables, skip_bad=skip_bad)
    return Inputs(sides[0], sides[1], sides[2] if cohort else None, cohort_top)


def load_cosine_scorer(inputs: Inputs, transform: str | None = None) -> Scorer:
    """Cosines, after the transform in that file if one is given."""
    e, t, first = inputs.enroll, inputs.test, None
    if transform:
        from speakerbox.io.models.plda import read_transform  # loads h5py

        first = read_transform(transform)
        inputs.check_dimension(len(first.mean), f"{transform} takes")
    inputs.check_dimension(e.data.shape[1], f"{e.source} has")
    cohort = inputs.cohort.data if inputs.cohort else None
    return cosine_scorer(
        e.data, t.data, e.groups, t.groups, transform=first, cohort=cohort, cohort_top=inputs.cohort_top
    )


def load_plda_scorer(
    inputs: Inputs,
    model: str,
    *,
    mode: Mode = "joint",
    num_utts: str | None = None,
    mean_vec: str | None = None,
    transform_mat: str | None = None,
    kaldi_norm: KaldiNorm | None = None,
) -> Scorer:
    """The scores of the model in that file or folder. It uses up the vectors of `inputs`.

    The last three arguments are for Kaldi's models.
    """
    from speakerbox.io.models.plda import read_plda

    plda, e, t = read_plda(model, mean_vec, transform_mat), inputs.enroll, inputs.test
    if kaldi_norm and not plda.kaldi_norm:
        if not os.path.isdir(model):
            raise InputError(f"{model} carries its own length normalisation; those options are for Kaldi models")
        plda = replace(plda, kaldi_norm=True)
    inputs.check_dimension(len(plda.transform.mean), f"{model} takes")
    for side in {side.source: side for side in (e, t, inputs.cohort) if side}.values():
        if how := mismatch(plda, side.data, means=side is e and num_utts is not None):
            advice = "give the same kind of vectors as in training"
            if plda.kaldi_norm and not plda.transform.length_norm:
                advice = (
                    "give the model's folder, or --mean-vec and --transform-mat, or else prepare them as in training"
                )
            log.warning("%s: %s; %s", side.source, how, advice)
    return plda_scorer(
        plda,
        e.data,
        t.data,
        e.groups,
        t.groups,
        mode=mode,
        enroll_counts=_read_counts(num_utts, e.ids) if num_utts else None,
        kaldi_norm=kaldi_norm or "model",
        cohort=inputs.cohort.data if inputs.cohort else None,
        cohort_top=inputs.cohort_top,
        overwrite=True,
    )


def _read_counts(table: str, ids: list[str]) -> np.ndarray:
    from speakerbox.io.tables.access import read_counts

    counts = read_counts(table)
    if unknown := [name for name in ids if name not in counts]:
        raise InputError(f"{table}: no count for {len(unknown)} of the enrolments: {some(unknown)}")
    return np.array([counts[name] for name in ids])


def score_lists(
    scorer: Scorer,
    inputs: Inputs,
    lists: Iterable[tuple[Name, Name]],
    job: Job | None = None,
    skip_missing: bool = False,
) -> None:
    """Score each trial list into the file that is paired with it."""
    from speakerbox.workflows.trial_lists import score_trials

    tiles, e, t = TileCache(scorer), inputs.enroll, inputs.test
    for trials, output in lists:
        score_trials(tiles, e.ids, t.ids, trials, output, job=job, skip_missing=skip_missing, bad=(e.bad, t.bad))


def write_matches(scorer: Scorer, inputs: Inputs, top: int, output: Name) -> None:
    """Write `test enrolment score` lines for each test's `top` best enrolments, the best first."""
    gallery, queries = inputs.enroll.ids, iter(inputs.test.ids)
    with open_output(output) as stream:
        for matches in search_in_blocks(scorer, top):
            for rows, scores, query in zip(matches.index, matches.score.astype(np.float32), queries, strict=False):
                pairs = zip(rows.tolist(), scores.tolist(), strict=True)
                stream.write("".join(f"{query} {gallery[row]} {score:.7g}\n" for row, score in pairs).encode())
    log.info("found the best %d of %d for %d queries", min(top, len(gallery)), len(gallery), len(inputs.test.ids))
