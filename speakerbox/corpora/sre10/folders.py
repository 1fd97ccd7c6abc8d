"""NIST SRE 2010 and its training corpora, as Kaldi data folders."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from speakerbox.corpora.data_folder import write_data_folder
from speakerbox.corpora.sre10.discs import CATALOGUE, CHANNELS, Disc, Row, Side, read_table, stem
from speakerbox.corpora.sre10.sphere import read_sphere
from speakerbox.corpora.sre10.training import IS_TARGET, YES_NO, read_speaker_list, training_sides
from speakerbox.io.atomic import output_folder
from speakerbox.io.lists.speakers import GENDERS
from speakerbox.io.lists.text import write_lines, write_rows
from speakerbox.runtime.errors import InputError, some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    enroll: list[Side]
    test: list[Side]
    trials: list[tuple[str, str, str]]


def read_evaluation(disc: Disc, lists: str = "core", condition: int = 5, genders: str = "f") -> Evaluation:
    """The scored trials of one common condition, with the audio that they need. `lists` is core or coreext."""
    train, index = disc.table(f"train/{lists}.trn"), disc.table(f"trials/{lists}-{lists}.ndx")
    key = disc.table(f"keys/{lists}-{lists}.trialkey.csv")
    top = next(name for name, path in disc.files if path == train).removesuffix(f"train/{lists}.trn")
    audio, header = dict(disc.files), cache(read_sphere)

    def side(row: Row, utterance: str, speaker: str) -> Side:
        name, channel = row.file_and_channel(row.fields[2])
        if (path := audio.get(f"{top}data/{name.lower()}")) is None:
            raise row.error(f"there is no data/{name} in {train.parent.parent}")
        if fault := header(path).fault or (f"{path} has no side B" if channel >= header(path).channels else ""):
            raise row.error(fault)
        return Side(utterance, speaker, row.choice(2, GENDERS), header(path).source(channel))

    models: dict[str, Row] = {}
    for row in read_table(train):
        if models.setdefault(row.fields[0], row) is not row:
            raise row.error(f"model {row.fields[0]} is listed twice")
    segments: dict[str, Row] = {}
    seen: set[str] = set()
    for row in read_table(index, skip=lambda line: line.rstrip().rpartition(" ")[2] in seen):
        segments.setdefault(_segment_id(row), row)
        seen.add(row.fields[2])

    trials: dict[tuple[str, str], str] = {}
    other_condition = re.compile(rf"\w+,\w+,[ab],(?:non)?target,(?:[YN],){{{condition}}}N\b")
    for row in read_table(key, ",", skip=other_condition.match):
        model, test = row.fields[0], f"{stem(row.text(2, 'a segment'))}_{'AB'[row.choice(3, CHANNELS)]}"
        if not (row.choice(5, YES_NO) and row.choice(5 + condition, YES_NO)):
            continue
        if model not in models:
            raise row.error(f"model {model} is not in {train}")
        if test not in segments:
            raise row.error(f"segment {test} is not in {index}")
        if (model, test) in trials:
            raise row.error(f"the trial {model} {test} is listed twice")
        if models[model].choice(2, GENDERS) in genders:
            trials[model, test] = "target" if row.choice(4, IS_TARGET) else "nontarget"
    if not trials:
        raise InputError(f"{key}: no scored trial of condition {condition} is of the chosen gender")

    enrolled = [models[model] for model in {model for model, _ in trials}]
    return Evaluation(
        [side(row, f"{row.fields[0]}{row.choice(2, GENDERS)}-{_segment_id(row)}", row.fields[0]) for row in enrolled],
        [side(segments[test], test, test) for test in {test for _, test in trials}],
        [(*pair, label) for pair, label in trials.items()],
    )


def _segment_id(row: Row) -> str:
    name, channel = row.file_and_channel(row.text(3, "a file and its side"))
    return f"{stem(name)}_{'AB'[channel]}"


def read_training(
    folders: Mapping[str, Sequence[Path]], speaker_list: Path | None, genders: str
) -> dict[str, list[Side] | None]:
    """Each training corpus's sides of these genders, or None where the corpus is missing."""
    listed = read_speaker_list(speaker_list) if speaker_list else {}
    corpora: dict[str, list[Side] | None] = {}
    for corpus in sorted(CATALOGUE.keys() - {"sre10"}):
        if corpus in folders:
            sides = training_sides(corpus, Disc(folders[corpus]), listed.get(corpus, ()))
            corpora[corpus] = [side for side in sides if side.gender in genders]
        else:
            corpora[corpus] = None
    if not any(corpora.values()):
        raise InputError(f"found no training recordings. Expected some of: {', '.join(corpora)}")
    if missing := [f"{name} ({', '.join(CATALOGUE[name])})" for name, sides in corpora.items() if sides is None]:
        log.warning("training without these corpora, which were not found: %s", "; ".join(missing))
    return corpora


def write_data(
    folder: Path, training: Mapping[str, list[Side] | None], evaluation: Evaluation, max_bad_share: float
) -> None:
    """Write dev/, enroll/, test/, trials, skipped.txt, and corpora.md, which says what went into them."""
    dev = [side for sides in training.values() for side in sides or ()]
    bad = [side for side in dev if side.fault]
    summary = f"{len(bad)} of {len(dev)} training sides are in empty or broken files"
    if len(bad) > max_bad_share * len(dev) or len(bad) == len(dev):
        faults = list(dict.fromkeys(side.fault for side in bad))
        raise InputError(f"{summary}, more than the allowed share of {max_bad_share:g}: {some(faults, 3)}")
    with output_folder(folder):
        for name, sides in (("dev", dev), ("enroll", evaluation.enroll), ("test", evaluation.test)):
            write_data_folder(
                folder / name,
                {side.utterance: side.source for side in sides if not side.fault},
                {side.utterance: side.speaker for side in sides},
                {side.speaker: side.gender for side in sides},
            )
        write_rows(folder / "trials", evaluation.trials)
        write_rows(folder / "skipped.txt", [(side.utterance, side.fault) for side in bad])
        write_lines(folder / "corpora.md", _corpus_table(training))
    if bad:
        log.warning("%s, and are left out: see %s", summary, folder / "skipped.txt")


def _corpus_table(training: Mapping[str, list[Side] | None]) -> Iterator[str]:
    yield "| Training corpus | Call sides | With a known speaker | Left out as broken |"
    yield "|---|--:|--:|--:|"
    for corpus, sides in training.items():
        if sides is None:
            yield f"| {corpus} | missing, left out | | |"
        else:
            good = [side for side in sides if not side.fault]
            known = sum(side.speaker != side.utterance for side in good)
            yield f"| {corpus} | {len(good)} | {known} | {len(sides) - len(good)} |"
