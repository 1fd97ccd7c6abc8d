"""The telephone recordings of Switchboard II and of NIST SRE 2004 to 2008."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from speakerbox.corpora.sre10.discs import CHANNELS, Disc, Row, Side, read_table, stem
from speakerbox.corpora.sre10.sphere import Sphere, read_sphere
from speakerbox.io.lists.speakers import GENDERS
from speakerbox.io.lists.text import read_lines
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

YES_NO = {"y": True, "n": False}
IS_TARGET = {"target": True, "nontarget": False}
SPEAKER_LIST_CORPORA = {f"sre20{year}": f"sre{year}" for year in ("04", "05", "06", "08", "10")}
_MICROPHONE_FOLDER = re.compile(r"/(\d*conv)?(mic|interview)/")
_SRE08_MODELS = r"nist_sre08_short2\.model\.key"


class Entry(NamedTuple):
    """What a table says of one side of a call."""

    name: str
    channel: int | None
    gender: str
    speaker: str | None


def read_speaker_list(path: Path) -> dict[str, list[Entry]]:
    """OpenSLR 15's `speaker gender corpus file side` lines, by corpus."""
    entries: dict[str, list[Entry]] = {}
    for row in read_table(path):
        speaker = f"sre-{row.text(1, 'a speaker')}"  # one person keeps the number from year to year
        channel = int(row.text(5, "a side").lower() != "a")
        entry = Entry(stem(row.text(4, "a file")), channel, row.choice(2, GENDERS), speaker)
        entries.setdefault(row.choice(3, SPEAKER_LIST_CORPORA), []).append(entry)
    return entries


def training_sides(corpus: str, disc: Disc, listed: Iterable[Entry] = ()) -> list[Side]:
    """The sides that the corpus's tables or `listed` name. One whose speaker is unknown is its own speaker."""
    entries = dict.fromkeys(
        _switchboard(corpus, disc) if corpus.startswith("swb") else chain(listed, _sre(corpus, disc))
    )
    if not entries:
        raise InputError(f"{disc.name}: found none of the lists of {corpus}. Give OpenSLR 15's --speaker-list.")
    audio = _audio(disc)
    microphone = _sre08_microphone_files(disc) if corpus == "sre08" else _microphone_tests(disc)
    by_file: dict[str, list[Entry]] = {}
    for entry in entries:
        by_file.setdefault(entry.name, []).append(entry)

    sides: list[Side] = []
    left_out: Counter[str] = Counter({"have no side and gender in any list": len(audio.keys() - by_file.keys())})
    for name, group in sorted(by_file.items()):
        copies = audio.get(name, [])
        if not copies:
            left_out["are listed but absent"] += 1
        elif len({path.stat().st_size for _, path in copies}) > 1:
            left_out["share a name with a different file"] += 1
        elif (
            name in microphone
            or _MICROPHONE_FOLDER.search(copies[0][0])
            or (sphere := read_sphere(copies[0][1])).microphone
        ):
            left_out["are microphone recordings"] += 1
        elif found := _sides_of_file(corpus, sphere, group):
            sides += found
        else:
            left_out["have no channel known to be one side of a call"] += 1
    if reasons := ", ".join(f"{count} {reason}" for reason, count in left_out.items() if count):
        log.warning("%s: files left out: %s", corpus, reasons)
    return sides


def _audio(disc: Disc) -> dict[str, list[tuple[str, Path]]]:
    audio: dict[str, list[tuple[str, Path]]] = {}
    for name, path in disc.matching(r"[^/]+\.sph"):
        audio.setdefault(stem(name), []).append((name, path))
    return audio


def _sides_of_file(corpus: str, sphere: Sphere, entries: list[Entry]) -> list[Side]:
    if sphere.channels == 1 or (sphere.fault and corpus == "sre04"):
        # SRE 2004 has a file for each side. Elsewhere one channel is an interview, or both sides summed.
        if corpus != "sre04" or len({entry.channel for entry in entries} - {None}) > 1:
            return []
        entries = [entry._replace(channel=0) for entry in entries]
    sides = []
    for channel, letter in enumerate("AB"):
        if claims := [entry for entry in entries if entry.channel == channel]:
            entry = next((claim for claim in claims if claim.speaker), claims[0])
            name = f"{corpus}-{entry.name}_{letter}"
            utterance = f"{entry.speaker}-{name}" if entry.speaker else name  # Kaldi wants both ids in one order
            source = "" if sphere.fault else sphere.source(channel)
            sides.append(Side(utterance, entry.speaker or name, entry.gender, source, sphere.fault))
    return sides


def _switchboard(corpus: str, disc: Disc) -> Iterator[Entry]:
    # The columns of side A's speaker and gender differ from phase to phase. Side B's follow them.
    speaker, gender = {"swb2-phase1": (3, 6), "swb2-phase2": (3, 5), "swb2-phase3": (4, 6)}[corpus]
    prefix = "sw_" if corpus == "swb2-phase3" else ""
    entries = [
        Entry(
            prefix + stem(row.text(1, "a call")).partition(".")[0],
            channel,
            row.choice(gender + channel, GENDERS),
            f"{corpus}-{row.text(speaker + channel, 'a speaker')}",
        )
        for row in read_table(disc.table("callstat.tbl"), ",")
        for channel in (0, 1)
    ]
    if corpus != "swb2-phase2":
        yield from entries
        return
    # Phase 2 names its files only in callinfo.tbl. Joining on the speaker does not rely on the tables' orders.
    genders = {entry.speaker: entry.gender for entry in entries}
    for row in read_table(disc.table("callinfo.tbl"), ","):
        pin = row.text(3, "a speaker")
        if (name := f"{corpus}-{pin}") not in genders:
            raise row.error(f"speaker {pin} is not in callstat.tbl")
        yield Entry(stem(row.text(1, "a file")), row.choice(4, CHANNELS), genders[name], name)


def _sre(corpus: str, disc: Disc) -> Iterator[Entry]:
    for _, path in disc.matching(r"sre04_key-v2\.txt"):
        for row in read_table(path, header=False):
            yield from _key_entry(row, 1, side=4, gender=7, speaker=f"sre-{row.text(6, 'a speaker')}")
    for _, path in disc.matching(r"sre05-key-v7b\.txt"):
        for row in read_table(path):
            yield from _key_entry(row, 2, side=5, gender=9)
    if disc.matching(_SRE08_MODELS):
        yield from _sre08_keys(disc)

    # A training list's first column is a model. One person may have several, so these sides have no speaker.
    lists = r"(10sec|30sec|1side|(3|8|16)sides|10sec4w|[138]conv4w|short2|[38]conv)\.trn"
    for name, path in disc.matching(f"(fe)?male/{lists}"):
        gender = GENDERS[name.split("/")[-2]]
        for row in read_table(path):
            for text in filter(None, row.text(2, "files separated by commas").split(",")):
                file, channel = (text, None) if corpus == "sre04" and ":" not in text else row.file_and_channel(text)
                yield Entry(stem(file), channel, gender, None)


def _key_entry(row: Row, file: int, side: int, gender: int, speaker: str | None = None) -> Iterator[Entry]:
    """The side in these columns of a key, unless it is summed (X1, X2) or has no file (xxxx), side or gender."""
    name = stem(row.text(file, "a file"))
    if name == "xxxx" or row.text(side, "a side").lower() not in CHANNELS:
        return
    if known := GENDERS.get(row.text(gender, "a gender").lower()):
        yield Entry(name, row.choice(side, CHANNELS), known, speaker)


def _microphone_tests(disc: Disc) -> set[str]:
    """The test segments of index files such as 1conv4w-1convmic.ndx: `model gender segment side`."""
    indexes = disc.matching(r"[^/]+-1convmic[^/]*\.ndx")
    rows = (line.split() for _, path in indexes for line in read_lines(path))
    return {stem(row[2].partition(":")[0]) for row in rows if len(row) > 2}


def _sre08_models(disc: Disc) -> dict[str, Entry]:
    models = {}
    for row in read_table(disc.matching(_SRE08_MODELS)[0][1], ","):
        name, channel = row.file_and_channel(row.text(3, "a file and its side"))
        models[row.fields[0]] = Entry(stem(name), channel, row.choice(2, GENDERS), f"sre-{row.text(4, 'a speaker')}")
    return models


def _sre08_keys(disc: Disc) -> Iterator[Entry]:
    models = _sre08_models(disc)
    yield from models.values()
    for row in read_table(disc.table("nist_sre08_short2-short3.trial.key"), ","):
        if row.choice(4, IS_TARGET) and (model := models.get(row.fields[0])):
            yield model._replace(name=stem(row.text(2, "a file")), channel=row.choice(3, CHANNELS))


def _sre08_microphone_files(disc: Disc) -> set[str]:
    """SRE 2008 keeps all its files together, but a trial's conditions tell how each of its two was recorded."""
    if not disc.matching(_SRE08_MODELS):
        return set()
    models = _sre08_models(disc)
    microphone: set[str] = set()
    telephone: set[str] = set()
    # Condition: how the model and the test were recorded.
    kinds = {1: (microphone, microphone), 4: (microphone, telephone), 5: (telephone, microphone), 6: (telephone,) * 2}
    for row in read_table(disc.table("nist_sre08_short2-short3.trial.key"), ","):
        for condition, (model_kind, test_kind) in kinds.items():
            if row.choice(4 + condition, YES_NO):
                test_kind.add(stem(row.fields[1]))
                if model := models.get(row.fields[0]):
                    model_kind.add(model.name)
    return microphone - telephone
