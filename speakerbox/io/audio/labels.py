"""A phone recogniser's labels, from a CTM, an MLF or HTK label files, as stretches of speech."""

import logging
import os
from collections.abc import Collection, Iterator
from itertools import chain, groupby, islice

import numpy as np

from speakerbox.features.vad import NON_SPEECH, Phone, span_vad
from speakerbox.io.audio.datadir import Utterance
from speakerbox.io.audio.htk import list_files, read_htk_labels, read_mlf
from speakerbox.io.lists.column_names import ANY
from speakerbox.io.lists.layout import HEAD_LINES, find_layout, lines_of
from speakerbox.io.lists.text import parse_number, pick_columns, read_lines
from speakerbox.io.streams import describe
from speakerbox.runtime.errors import InputError, some

log = logging.getLogger(__name__)

MAX_OVERSHOOT = 0.5  # seconds that labels may run past their utterance
_CHANNELS = {"A": 0, "a": 0, "1": 0, "B": 1, "b": 1, "2": 1}
_CTM_COLUMNS = [("recording", "channel", "start", "duration", last) for last in ("label", "phone", "word", ANY)]


class SpeechLabels:
    """`spec` is ctm:FILE, mlf:FILE, htk:LIST (an id and a label file on each line) or htk:FOLDER (ID.rec or ID.lab).

    A folder, or a file that ends in .ctm or .mlf, needs no prefix. Only the ids in `wanted` are kept, if it is given.
    """

    def __init__(self, spec: str, non_speech: Collection[str] | None, wanted: Collection[str] | None = None) -> None:
        self.spec, non_speech = spec, NON_SPEECH if non_speech is None else non_speech
        self._spans: dict[str, dict[str, np.ndarray]] = {}  # by id and channel: rows of start, end, is speech
        seen: set[str] = set()
        for key, channel, phones in _read(spec, wanted):
            if not phones:
                continue
            rows = np.array([(start, end, label not in non_speech) for start, end, label in phones])
            channels = self._spans.setdefault(key, {})
            channels[channel] = np.concatenate([channels[channel], rows]) if channel in channels else rows
            seen.update(phone.label for phone in phones)
        if seen and seen.isdisjoint(non_speech):
            log.warning("%s: no label is among --non-speech, so all count as speech: %s", spec, some(sorted(seen)))

    def vad(self, utterance: Utterance, frames: int, shift: float) -> np.ndarray:
        """Labels under the utterance's id count from its start; failing those, its recording's are cut to fit."""
        own = utterance.key in self._spans
        channels = self._spans.get(utterance.key if own else utterance.recording)
        if channels is None:
            raise InputError(f"no labels in {self.spec}")
        if len(channels) > 1 or not (own or utterance.channel is None or "" in channels):
            names = ", ".join(channels)
            channels = {name: rows for name, rows in channels.items() if _CHANNELS.get(name, -1) == utterance.channel}
            if len(channels) != 1:
                raise InputError(f"{self.spec} labels channel {names}; expected one that --channel or segments names")
        (rows,) = channels.values()
        if own and (last := rows[:, 1].max()) > frames * shift + MAX_OVERSHOOT:
            raise InputError(f"its labels in {self.spec} run to {last:.2f} s, but it lasts {frames * shift:.2f} s")
        origin = 0 if own else utterance.start
        inside = (rows[:, 2] > 0) & (rows[:, 1] > origin) & (rows[:, 0] < origin + frames * shift)
        return span_vad(rows[inside, :2] - origin, frames, shift)


def _read(spec: str, wanted: Collection[str] | None) -> Iterator[tuple[str, str, list[Phone]]]:
    kind, _, name = spec.partition(":")
    if kind not in ("ctm", "mlf", "htk"):
        kind, name = "htk" if os.path.isdir(spec) else spec.lower().removesuffix(".gz").rpartition(".")[2], spec
    if kind == "ctm":
        for (key, channel), rows in groupby(_read_ctm(name, wanted), lambda row: row[:2]):
            yield key, channel, [row[2] for row in rows]
    elif kind == "mlf":
        keys = set()
        for key, phones in read_mlf(name):
            if key in keys:
                raise InputError(f"{describe(name)}: two entries for '{key}'")
            keys.add(key)
            if wanted is None or key in wanted:
                yield key, "", phones
    elif kind == "htk":
        for key, path in list_files(name, (".rec", ".lab")).items():
            if wanted is None or key in wanted:
                yield key, "", read_htk_labels(path)
    else:
        raise InputError(f"{spec}: say what kind of labels it holds, with ctm:, mlf: or htk: before the name")


def _read_ctm(name: str, wanted: Collection[str] | None) -> Iterator[tuple[str, str, Phone]]:
    source, expected = describe(name), lines_of(_CTM_COLUMNS[0])
    lines = ("" if line.startswith(";;") else line for line in read_lines(name, expected))  # the format's comments
    head = list(islice(lines, HEAD_LINES))
    layout = find_layout(head, source, _CTM_COLUMNS[0], expected).named(*_CTM_COLUMNS, longer=True)
    columns = next(filter(layout.positions, _CTM_COLUMNS), _CTM_COLUMNS[0])
    for number, fields in pick_columns(layout, chain(head[layout.skip :], lines), columns, more=True):
        where = f"{source}, line {number}"
        if wanted is None or fields[0] in wanted:
            start, duration = parse_number(fields[2], where), parse_number(fields[3], where)
            if min(start, duration) < 0:
                raise InputError(f"{where}: expected times of 0 or more, found {fields[2]} and {fields[3]}")
            yield fields[0], fields[1], Phone(start, start + duration, fields[4])


def ctm_lines(key: str, phones: list[Phone]) -> str:
    return "".join(f"{key} 1 {start:.2f} {end - start:.2f} {label}\n" for start, end, label in phones)
