"""What the commands that score a trial list share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from speakerbox.cli.command import flag, job_option, needs, options
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.vectors import load_vectors
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.jobs import Job

if TYPE_CHECKING:
    import numpy as np

    from speakerbox.scoring.scorers import Groups, Scorer

enroll_map_option = click.option(
    "--enroll-map", type=InputFile("spk2utt"), metavar="SPK2UTT", help="Enrol each speaker with these vectors."
)
list_options = options(
    flag("--skip-missing", False, "Leave out trials with an unknown id, with a warning, instead of failing."),
    job_option,
)
scoring_options = options(
    enroll_map_option,
    click.option("--test-map", type=InputFile("spk2utt"), metavar="SPK2UTT", help="Group the test vectors likewise."),
    click.option(
        "--cohort",
        type=InputTable("vectors"),
        metavar="VECTORS",
        help="Normalise the scores (AS-norm) against these unlabelled vectors.",
    ),
    click.option("--cohort-top", type=click.IntRange(2), default=300, help="Highest cohort scores that AS-norm uses."),
    list_options,
)
scoring_arguments = options(
    click.argument("enroll", type=InputTable("vectors"), metavar="ENROLL-VECTORS"),
    click.argument("test", type=InputTable("vectors"), metavar="TEST-VECTORS"),
    click.argument("trials", type=InputFile("trials")),
    click.argument("output", type=OutputFile("scores"), metavar="SCORES-OUT"),
)


@dataclass(frozen=True)
class Side:
    """The enrolments or the tests: the ids that trials use, the vectors, and the rows that make up each id."""

    ids: list[str]
    data: np.ndarray
    groups: Groups = None


def read_sides(enroll: str, test: str, enroll_map: str | None, test_map: str | None = None) -> tuple[Side, Side]:
    """Read both sides' vectors, once if they are the same, and group them."""
    from speakerbox.io.lists.text import read_lists

    tables = {spec: load_vectors(spec) for spec in dict.fromkeys((enroll, test))}

    def side(spec: str, spk2utt: str | None) -> Side:
        vectors = tables[spec]
        if spk2utt is None:
            return Side(vectors.ids, vectors.data)
        lists, rows = read_lists(spk2utt), {name: row for row, name in enumerate(vectors.ids)}
        if not lists:
            raise InputError(f"{spk2utt}: no speakers")
        if unknown := sorted({name for names in lists.values() for name in names} - rows.keys()):
            raise InputError(f"{spk2utt}: {len(unknown)} of its utterances are not in {spec}: {some(unknown)}")
        return Side(list(lists), vectors.data, [[rows[name] for name in names] for names in lists.values()])

    return side(enroll, enroll_map), side(test, test_map)


def score_list(
    make_scorer: Callable[..., Scorer],
    enroll: Side,
    test: Side,
    *,
    make_test_scorer: Callable[..., Scorer] | None = None,
    cohort: str | None,
    cohort_top: int,
    trials: str,
    output: str,
    job: Job,
    skip_missing: bool,
) -> None:
    """Score the list with `make_scorer(enroll, test, enroll_groups, test_groups)`, normalised if there is a cohort.

    `make_test_scorer` scores tests against the cohort, where `make_scorer` holds something of the enrolments.
    """
    from speakerbox.io.lists.scores import score_trials
    from speakerbox.scoring.scorers import TileCache

    needs("cohort-top", "cohort")
    scorer = make_scorer(enroll.data, test.data, enroll.groups, test.groups)
    if cohort is not None:
        from speakerbox.scoring.normalisation import NormalisedScorer, cohort_statistics

        others = load_vectors(cohort).data
        first = second = cohort_statistics(make_scorer, enroll.data, others, enroll.groups, cohort_top)
        if make_test_scorer or test.data is not enroll.data or test.groups is not enroll.groups:
            second = cohort_statistics(make_test_scorer or make_scorer, test.data, others, test.groups, cohort_top)
        scorer = NormalisedScorer(scorer, first, second)
    score_trials(TileCache(scorer), enroll.ids, test.ids, trials, output, job=job, skip_missing=skip_missing)
