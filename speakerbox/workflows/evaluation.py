"""Error rates of score files against a key, as a whole and by condition."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from speakerbox.evaluation.metrics import STANDARD_POINTS, OperatingPoint, Roc
from speakerbox.evaluation.report import Report
from speakerbox.evaluation.summary import Summary, summarise, with_samples
from speakerbox.io.lists.column_names import ANY, is_number
from speakerbox.io.lists.scores import read_labelled_scores, read_scores_for
from speakerbox.io.lists.text import read_durations, read_map
from speakerbox.io.lists.trials import Key, Trials, read_key
from speakerbox.io.streams import Name, describe, open_output
from speakerbox.runtime.errors import InputError, some

log = logging.getLogger(__name__)

MOST_VALUES = 2000  # of one breakdown


@dataclass(frozen=True)
class Breakdowns:
    """The ways in which to split a key's trials."""

    columns: Sequence[str] = ()  # of the key
    maps: Sequence[str] = ()  # files that give each id, or each speaker, a value
    utt2dur: str | None = None
    duration_edges: Sequence[float] = ()  # seconds


def evaluate(
    scores: Name,
    key: Name | None,
    points: Sequence[OperatingPoint] = STANDARD_POINTS,
    *,
    as_llrs: bool = False,
    subset: bool = False,
    replicates: int | None = None,
    utt2spk: Name | None = None,
) -> Summary:
    """The figures of one score file. Without a key, the file has the labels."""
    if key is None:
        values, is_target = read_labelled_scores(scores)
        summary = summarise(values, is_target, points, as_llrs)
        _warn_if_reversed(scores, summary.curve)
        return with_samples(summary, values, is_target, replicates) if replicates else summary
    report = compare(key, {"": scores}, points, as_llrs=as_llrs, subset=subset, replicates=replicates, utt2spk=utt2spk)
    if report.speakers:
        log.info("resampling %d speakers", report.speakers)
    return report.systems[""]


def compare(
    key: Name,
    systems: Mapping[str, Name],
    points: Sequence[OperatingPoint] = STANDARD_POINTS,
    *,
    baseline: str | None = None,
    as_llrs: bool = True,
    subset: bool = False,
    by: Breakdowns | None = None,
    replicates: int | None = None,
    utt2spk: Name | None = None,
) -> Report:
    """The figures of several score files, which are read one at a time. A bootstrap's usual baseline is the first."""
    by = by or Breakdowns()
    trials, owners = read_key(key, conditions=by.columns), _read_utt2spk(utt2spk)
    parts: dict[tuple[str, str] | None, np.ndarray | slice] = {None: slice(None)}
    for title, names, codes in _breakdowns(trials, by, owners):
        parts |= {(title, value): rows for value, rows in _split(title, names, codes)}
    draws = {}
    if replicates:
        from speakerbox.evaluation.bootstrap import SpeakerBootstrap

        enroll, test = _speakers(trials, owners, utt2spk)
        for part, rows in parts.items():
            draws[part] = SpeakerBootstrap(enroll[rows], test[rows], trials.is_target[rows], replicates)
        baseline = next(iter(systems)) if baseline is None and len(systems) > 1 else baseline

    whole: dict[str, Summary] = {}
    conditions: dict[str, dict[str, dict[str, Summary]]] = {}
    for name, file in systems.items():
        scores = read_scores_for(file, trials, allow_extra=subset, infinite=True)
        for part, rows in parts.items():
            own, is_target = scores[rows], trials.is_target[rows]
            if part is None:
                whole[name] = summarise(own, is_target, points, as_llrs)
                _warn_if_reversed(file, whole[name].curve)
                if draws:
                    whole[name] = with_samples(whole[name], own, is_target, draws[part])
                continue
            summary = Summary(int(is_target.sum()), int((~is_target).sum()))
            if summary.targets and summary.nontargets:
                summary = summarise(own, is_target, points, as_llrs)
                with suppress(InputError):  # a condition with too few speakers goes without an interval
                    summary = with_samples(summary, own, is_target, draws[part]) if draws else summary
            conditions.setdefault(part[0], {}).setdefault(part[1], {})[name] = summary
    return Report(whole, conditions, baseline, draws[None].speakers if draws else None)


def read_curves(key: Name, systems: Mapping[str, Name], subset: bool = False) -> dict[str, Roc]:
    return compare(key, systems, points=(), as_llrs=False, subset=subset).curves


def write_det(name: str, curves: Mapping[str, Roc], title: str | None = None) -> None:
    """Draw a DET plot, in the format that `name` ends in."""
    from speakerbox.evaluation.plots import plot_det

    with open_output(name) as stream:
        plot_det(curves, stream, name.rpartition(".")[2].lower(), title)


def _warn_if_reversed(name: Name, curve: Roc | None) -> None:
    if curve and curve.looks_reversed():
        log.warning(
            "%s: targets score lower than non-targets, so these look like distances, or the labels are reversed; "
            "scores-fuse --weights=-1 negates scores",
            describe(name),
        )


def _read_utt2spk(name: Name | None) -> dict[str, str]:
    speakers = {} if name is None else read_map(name)
    return {speaker: speaker for speaker in speakers.values()} | speakers  # a model may bear its speaker's id


def _speakers(key: Key, owners: Mapping[str, str], utt2spk: Name | None) -> tuple[np.ndarray, np.ndarray]:
    """Number the speakers on the two sides of each trial. Without `utt2spk`, the target trials tell who is who."""
    from speakerbox.evaluation.bootstrap import linked_speakers

    used = key.names(key.enroll) | key.names(key.test)
    codes, names = list(used), list(used.values())
    if utt2spk is not None:
        _refuse_unknown(names, owners, f"{describe(utt2spk)}: no speaker", key)
        names = [owners[name] for name in names]
    numbers = np.zeros(max(codes) + 1, np.int32)
    numbers[codes] = np.unique(names, return_inverse=True)[1]  # by name, as the codes depend on the threads' timing
    enroll, test = numbers[key.enroll], numbers[key.test]
    if utt2spk is not None:
        return enroll, test
    speakers = linked_speakers(enroll, test, key.is_target, len(codes))
    return speakers[enroll], speakers[test]


def _refuse_unknown(names: Iterable[str], table: Mapping[str, object], complaint: str, trials: Trials) -> None:
    if unknown := sorted(name for name in names if name not in table):
        raise InputError(f"{complaint} for {len(unknown)} ids of {trials.source}: {some(unknown)}")


def look_up_sides(trials: Trials, table: Mapping[str, float], complaint: str) -> list[np.ndarray]:
    """The values of each trial's enrolment and test, less a side of which `table` has no id at all."""
    ids, sides = trials.vocabulary.ids, (trials.enroll, trials.test)
    names = [trials.names(side).values() for side in sides]
    covered = [i for i in (0, 1) if any(name in table for name in names[i])] or [1]
    _refuse_unknown({name for i in covered for name in names[i]}, table, complaint, trials)
    values = np.array([table.get(name, 0) for name in ids])
    return [values[sides[i]] for i in covered]


def read_trial_durations(trials: Trials, utt2dur: Name) -> list[np.ndarray]:
    """The seconds of both sides of each trial, or of its test if the enrolments are not listed."""
    durations, complaint = read_durations(utt2dur), f"{describe(utt2dur)}: no duration"
    _refuse_unknown(trials.names(trials.test).values(), durations, complaint, trials)
    return look_up_sides(trials, durations, complaint)


def _breakdowns(
    key: Key, by: Breakdowns, owners: Mapping[str, str]
) -> Iterator[tuple[str, Mapping[int, str], np.ndarray]]:
    """Each breakdown's title, its values' names in the order of its rows, and a value for each trial."""

    def natural(name: str) -> tuple[bool, float, str]:
        return not is_number(name), float(name) if is_number(name) and name[-1].isdigit() else 0, name

    for column, codes in key.conditions.items():
        names = dict(sorted(key.names(codes).items(), key=lambda item: natural(item[1])))
        yield "column " * column.isdecimal() + column, names, codes
    titles = [*by.columns, *map(os.path.basename, by.maps)]
    for file in by.maps:
        table = read_map(file, ("id", ANY))
        table = {name: table[owner] for name, owner in owners.items() if owner in table} | table
        values = sorted(set(table.values()), key=natural)
        number = {value: i for i, value in enumerate(values)}
        complaint = f"{describe(file)}{' (which may name speakers only with --utt2spk)' * (not owners)}: no value"
        sides = look_up_sides(key, {name: number[value] for name, value in table.items()}, complaint)
        codes = np.min(sides, axis=0) * len(values) + np.max(sides, axis=0)
        pairs = {code: dict.fromkeys(divmod(code, len(values))) for code in np.unique(codes).tolist()}
        title = file if titles.count(os.path.basename(file)) > 1 else os.path.basename(file)
        yield title, {code: " / ".join(values[i] for i in pair) for code, pair in pairs.items()}, codes
    if by.utt2dur is not None:
        seconds = np.min(read_trial_durations(key, by.utt2dur), axis=0)
        edges = sorted(set(by.duration_edges or (float(f"{q:.2g}") for q in np.quantile(seconds, [0.25, 0.5, 0.75]))))
        bands = [f"under {edges[0]:g} s", *(f"{a:g} to {b:g} s" for a, b in pairwise(edges)), f"from {edges[-1]:g} s"]
        yield "duration", dict(enumerate(bands)), np.searchsorted(edges, seconds, "right")


def _split(title: str, names: Mapping[int, str], codes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if len(names) > MOST_VALUES:
        raise InputError(f"{title} has {len(names)} values, and a report takes at most {MOST_VALUES}")
    for code, name in names.items():
        if len(rows := np.flatnonzero(codes == code)):
            yield name, rows
