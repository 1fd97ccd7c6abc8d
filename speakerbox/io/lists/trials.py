"""Trial lists and keys: `enroll test`, Kaldi's `enroll test label`, and VoxCeleb's `label enroll test`."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from speakerbox.io.lists.columns import LABELS, ListReader, Vocabulary, open_list
from speakerbox.io.lists.text import read_map
from speakerbox.io.streams import Name, open_output
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.progress import progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trials:
    """A list in memory: trial i is `vocabulary.ids[enroll[i]]` against `vocabulary.ids[test[i]]`."""

    source: str
    vocabulary: Vocabulary
    enroll: np.ndarray
    test: np.ndarray

    def __len__(self) -> int:
        return len(self.enroll)

    def examples(self, rows: np.ndarray) -> str:
        """The first few of these trials, for a message."""
        ids = self.vocabulary.ids
        return some([f"'{ids[self.enroll[i]]} {ids[self.test[i]]}'" for i in rows[:4]], 3)

    def pair_codes(self, spare_bits: int = 0) -> np.ndarray:
        """A number for each trial that is equal for equal trials, in the smallest type, as that sorts fastest."""
        count = len(self.vocabulary.ids)
        codes: np.ndarray = self.enroll.astype(np.uint32 if count**2 << spare_bits < 2**32 else np.uint64)
        codes *= count
        codes += self.test.view(np.uint32)
        return codes


@dataclass(frozen=True)
class Key(Trials):
    is_target: np.ndarray


def trial_columns(reader: ListReader) -> list[str]:
    """Which column of a trial list is which."""
    if named := reader.columns_named("enroll", "test", "label"):
        return named
    width = len(next(reader.first_rows(), ()))
    if width < 3:
        return reader.columns_named("enroll", "test") or ["enroll", "test"]
    others = ["other"] * (width - 3)
    for row in reader.first_rows():
        if len(row) != width:
            return ["enroll", "test", "label", *others]  # the parser names the line
        first, last = _label_evidence(row[0]), _label_evidence(row[2])
        if first > last:
            return ["label", "enroll", "test", *others]
        if last > first:
            return ["enroll", "test", "label", *others]
        if not last:
            return reader.columns_named("enroll", "test") or ["enroll", "test", "label", *others]
    raise InputError(
        f"{reader.source}: the first and the third column could both be the labels; "
        "write them as target and nontarget, or add a header such as 'enroll test label'"
    )


def _label_evidence(field: str) -> int:
    """0 for no label, 1 for a digit, which may be an id too, and 2 for a word."""
    return (field.lower() in LABELS) * (1 + field[:1].isalpha())


def read_key(name: Name, vocabulary: Vocabulary | None = None) -> Key:
    """Read a labelled trial list. A trial that is listed twice counts twice."""
    vocabulary = vocabulary or Vocabulary()
    with open_list(name) as reader:
        columns = trial_columns(reader)
        if "label" not in columns and any(reader.first_rows()):
            raise InputError(f"{reader.source}: a key needs labels: expected '<enroll> <test> target|nontarget' lines")
        rows = reader.read(columns, vocabulary)
    key = Key(reader.source, vocabulary, rows.enroll, rows.test, rows.label)
    if not len(key):
        raise InputError(f"{key.source}: no trials")
    _check_repeats(key)
    return key


def _check_repeats(key: Key) -> None:
    codes = key.pair_codes(spare_bits=1)
    codes <<= 1
    codes |= key.is_target
    codes.sort()
    step = 1 << 16  # in the cache
    runs = ((start, codes[start : start + step + 1]) for start in range(0, len(codes), step))
    repeats = np.concatenate([start + np.flatnonzero(run[1:] ^ run[:-1] < 2) for start, run in runs])
    if not len(repeats):
        return
    conflicts = repeats[codes[repeats] != codes[repeats + 1]]
    rows = [np.argmax(key.pair_codes() == codes[i] >> 1) for i in (conflicts if len(conflicts) else repeats)[:4]]
    examples = key.examples(np.array(rows))
    if len(conflicts):
        raise InputError(f"{key.source}: {len(conflicts)} trials are both target and nontarget: {examples}")
    log.warning("%s: %d lines repeat a trial, and each of them counts: %s", key.source, len(repeats), examples)


def read_units(trials: Trials, utt2spk: Name | None) -> tuple[np.ndarray, np.ndarray]:
    """Number the speakers on the two sides of each trial; without `utt2spk`, each id stands for itself."""
    used = np.zeros(len(trials.vocabulary.ids), bool)
    used[trials.enroll] = used[trials.test] = True
    names = list(compress(trials.vocabulary.ids, used))
    if utt2spk is not None:
        speakers = read_map(utt2spk)
        speakers = {speaker: speaker for speaker in speakers.values()} | speakers  # a model may bear its speaker's id
        if unknown := sorted(set(names) - speakers.keys()):
            raise InputError(f"{utt2spk}: no speaker for {len(unknown)} ids of {trials.source}: {some(unknown)}")
        names = [speakers[name] for name in names]
    units = np.zeros(len(used), np.int32)
    units[used] = np.unique(names, return_inverse=True)[1]  # by name, as the codes depend on the threads' timing
    return units[trials.enroll], units[trials.test]


def write_all_pairs(name: Name, utt2spk: Mapping[str, str]) -> tuple[int, int]:
    """Write a key of every unordered pair, in the mapping's order. Returns the numbers of trials and of targets."""
    ids = [utterance.encode() for utterance in utt2spk]
    nontargets = [utterance + b" nontarget\n" for utterance in ids]
    later: dict[str, list[int]] = defaultdict(list)
    for j, speaker in enumerate(utt2spk.values()):
        later[speaker].append(j)
    targets = 0
    with open_output(name) as stream:
        for i, speaker in progress(enumerate(utt2spk.values()), "pairs", len(ids)):
            del later[speaker][0]
            ends = nontargets[i:]
            ends[0] = b""  # so that the join below also puts the first id before the first line
            for j in later[speaker]:
                ends[j - i] = ids[j] + b" target\n"
            stream.write((ids[i] + b" ").join(ends))
            targets += len(later[speaker])
    return len(ids) * (len(ids) - 1) // 2, targets
