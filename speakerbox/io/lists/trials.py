"""Trial lists and keys."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from speakerbox.io.lists.column_names import BONA_FIDE, SPOOF, TARGET, plain
from speakerbox.io.lists.columns import IGNORED, ListReader, Vocabulary, open_list
from speakerbox.io.lists.trial_layouts import find_columns
from speakerbox.io.streams import Name, open_output
from speakerbox.io.tables.table import check_ids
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
    hint: str = field(default="", kw_only=True)  # for the end of a message about ids that are not found

    def __len__(self) -> int:
        return len(self.enroll)

    def examples(self, rows: np.ndarray) -> str:
        """The first few of these trials, for a message."""
        ids = self.vocabulary.ids
        return some([f"'{ids[self.enroll[i]]} {ids[self.test[i]]}'" for i in rows[:4]], 3)

    def names(self, codes: np.ndarray) -> dict[int, str]:
        """The distinct codes of a column, each with its text."""
        return {code: self.vocabulary.ids[code] for code in np.flatnonzero(np.bincount(codes)).tolist()}

    def take(self, rows: np.ndarray | slice) -> Trials:
        return Trials(self.source, self.vocabulary, self.enroll[rows], self.test[rows], hint=self.hint)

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
    conditions: dict[str, np.ndarray]  # the codes of the further columns that were asked for
    spoofs: Trials  # left out of the rest


def read_key(name: Name, vocabulary: Vocabulary | None = None, conditions: Sequence[str] = ()) -> Key:
    """Read a labelled trial list. A trial that is listed twice counts twice.

    `conditions` are further columns to read, by name or by number from 1.
    """
    vocabulary = vocabulary or Vocabulary()
    with open_list(name) as reader:
        if not any(reader.first_rows()):
            raise InputError(f"{reader.source}: no trials")
        columns = find_columns(reader, ("enroll", "test", "label"))
        places = {condition: _place(condition, reader, columns) for condition in conditions}
        columns = [str(i) if column == IGNORED and i in places.values() else column for i, column in enumerate(columns)]
        rows = reader.read(columns, vocabulary)
    trials = Trials(reader.source, vocabulary, rows.enroll, rows.test, hint=reader.hint)
    is_target, kept = read_labels(rows.label, reader.source)
    spoofs = trials.take(slice(0) if isinstance(kept, slice) else ~kept)
    values = {condition: rows.column(columns[i])[kept] for condition, i in places.items()}
    key = Key(
        reader.source, vocabulary, rows.enroll[kept], rows.test[kept], is_target, values, spoofs, hint=reader.hint
    )
    _check_repeats(key)
    return key


def _place(condition: str, reader: ListReader, columns: Sequence[str]) -> int:
    names = reader.layout.names
    places = [i for i, name in enumerate(names) if name == condition]
    places = places or [i for i, name in enumerate(names) if plain(name) == plain(condition)]
    if not places and condition.isdecimal() and 0 < int(condition) <= len(columns):
        places = [int(condition) - 1]
    if len(places) != 1:
        known = f"its columns are {', '.join(names)}" if names else "it has no header, so give the column's number"
        raise InputError(f"{reader.source}: expected one column called {condition}; {known}")
    if columns[places[0]] == "label":
        raise InputError(f"{reader.source}: column {condition} holds the labels, and each condition needs both kinds")
    return places[0]


def read_labels(labels: np.ndarray, source: str) -> tuple[np.ndarray, np.ndarray | slice]:
    """Which trials are targets among those that count, and which count.

    ASVspoof's spoofed trials are neither kind. Only where the other label is bonafide are they the non-targets.
    """
    if labels.max(initial=0) <= TARGET:
        return labels.view(bool), slice(None)
    if labels.min() >= SPOOF and labels.max() == BONA_FIDE:
        return labels == BONA_FIDE, slice(None)
    if labels.max() == BONA_FIDE:
        raise InputError(f"{source}: the labels mix bonafide with target and nontarget")
    kept = labels != SPOOF
    log.warning("%s: left out %d spoofed trials, which are neither target nor non-target", source, (~kept).sum())
    return labels[kept].view(bool), kept


def _check_repeats(key: Key) -> None:
    codes = key.pair_codes(spare_bits=1)
    codes <<= 1
    codes |= key.is_target
    codes.sort()
    step = 1 << 16  # in the cache
    runs = ((start, codes[start : start + step + 1]) for start in range(0, len(codes) or 1, step))
    repeats = np.concatenate([start + np.flatnonzero(run[1:] ^ run[:-1] < 2) for start, run in runs])
    if not len(repeats):
        return
    conflicts = repeats[codes[repeats] != codes[repeats + 1]]
    rows = [np.argmax(key.pair_codes() == codes[i] >> 1) for i in (conflicts if len(conflicts) else repeats)[:4]]
    examples = key.examples(np.array(rows))
    if len(conflicts):
        raise InputError(f"{key.source}: {len(conflicts)} trials are both target and nontarget: {examples}")
    log.warning("%s: %d lines repeat a trial, and each of them counts: %s", key.source, len(repeats), examples)


def write_all_pairs(
    name: Name, utt2spk: Mapping[str, str], utt2reco: Mapping[str, str] | None = None
) -> tuple[int, int]:
    """Write a key of every unordered pair, in the mapping's order. Returns the numbers of trials and of targets.

    Pairs from one recording of `utt2reco` are left out.
    """
    check_ids(list(utt2spk), f"cannot write {name}")
    ids = [utterance.encode() for utterance in utt2spk]
    nontargets = [utterance + b" nontarget\n" for utterance in ids]
    recordings = [(utt2reco or {}).get(utterance, j) for j, utterance in enumerate(utt2spk)]
    of_speaker: dict[str, list[int]] = defaultdict(list)
    of_recording: dict[str | int, list[int]] = defaultdict(list)
    for j, speaker in enumerate(utt2spk.values()):
        of_speaker[speaker].append(j)
        of_recording[recordings[j]].append(j)
    trials = targets = 0
    with open_output(name) as stream:
        for i, speaker in progress(enumerate(utt2spk.values()), "pairs", len(ids)):
            del of_speaker[speaker][0], of_recording[recordings[i]][0]
            ends = nontargets[i:]
            ends[0] = b""  # so that the join below also puts the first id before the first line
            for j in of_speaker[speaker]:
                ends[j - i] = ids[j] + b" target\n"
                targets += recordings[j] != recordings[i]
            for j in reversed(of_recording[recordings[i]]):
                del ends[j - i]
            stream.write((ids[i] + b" ").join(ends))
            trials += len(ends) - 1
    return trials, targets
