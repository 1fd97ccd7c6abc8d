"""A miniature of SRE 2010 and its training corpora in LDC's layouts, for trying the recipe without them."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
import soundfile

from speakerbox.corpora.sre10.voices import RATE, Voice
from speakerbox.io.atomic import output_folder
from speakerbox.io.lists.text import write_lines
from speakerbox.io.streams import open_output
from speakerbox.runtime.errors import InputError

LEAST_VOICES = 20
SIDES_TO_SPARE = 48  # with fewer training sides of a gender, its damaged files would be more than 5% of them
MARKER = "MINIATURE"
_FOLDER = {"f": "female", "m": "male"}


class Take(NamedTuple):
    """One side of a call."""

    voice: Voice
    samples: np.ndarray


class Placed(NamedTuple):
    """A take that has been written to a file."""

    voice: Voice
    name: str
    side: str


def write_miniature(root: Path, voices: Sequence[Voice], note: str, seed: int = 0) -> None:
    """Share three fifths of the voices among the training corpora. The others make SRE 2010."""
    if len(voices) < LEAST_VOICES:
        raise InputError(f"a miniature needs at least {LEAST_VOICES} speakers, found {len(voices)}")
    if root.exists() and any(root.iterdir()):
        raise InputError(f"{root}: not empty")
    with output_folder(root):
        _fill(_Discs(root, np.random.default_rng(seed)), voices, note)


def _fill(discs: _Discs, voices: Sequence[Voice], note: str) -> None:
    discs.write(MARKER, [note])
    voices = sorted(voices, key=lambda voice: voice.gender)
    training = [voice for i, voice in enumerate(voices) if i % 5 < 3]
    for phase in (1, 2, 3):
        discs.switchboard(phase, training[phase - 1 :: 7])
    listed = [
        ("sre2004", discs.sre04(training[3::7])),
        ("sre2005", discs.sre05(training[4::7])),
        ("sre2006", discs.sre06(training[5::7])),
        ("sre2008", discs.sre08(training[6::7])),
    ]
    for gender in _FOLDER:
        same = [voice for voice in training if voice.gender == gender]
        if sum(len(voice.calls) for voice in same) >= SIDES_TO_SPARE:
            listed += discs.damaged(same[0])
    discs.write(
        "speaker_list",
        [f"{p.voice.pin} {p.voice.gender} {year} {p.name} {p.side}" for year, placed in listed for p in placed],
    )
    discs.sre10([voice for i, voice in enumerate(voices) if i % 5 >= 3])


class _Discs:
    def __init__(self, root: Path, rng: np.random.Generator) -> None:
        self.root, self.rng = root, rng
        self.names = ("t" + "".join(letters) for letters in product(ascii_lowercase, repeat=4))
        self.numbers = count(20001)

    def write(self, name: str, lines: Iterable[str]) -> None:
        with output_folder((self.root / name).parent):
            write_lines(self.root / name, lines)

    def record(self, name: str, takes: Sequence[Take], line: str = "telephone", size: int | None = None) -> None:
        """Write one channel for each take, over faint line noise. `size` cuts the file short."""
        samples = self.rng.normal(0, 3, (max(len(take.samples) for take in takes), len(takes)))
        for channel, take in enumerate(takes):
            samples[: len(take.samples), channel] += take.samples
            samples[:, channel] *= take.samples.any()  # a dead line has no noise either
        # LDC says that the header tells telephone from microphone, but not how. The name of this field is made up.
        sphere, field = io.BytesIO(), f"recorded_by -s{len(line)} {line}\nend_head\n"
        soundfile.write(sphere, samples.clip(-32000, 32000).astype(np.int16), RATE, "ULAW", format="NIST")
        sphere.seek(sphere.getvalue().index(b"end_head"))
        sphere.write(field.encode())
        with output_folder((self.root / name).parent), open_output(self.root / name) as file:
            file.write(sphere.getvalue()[:size])

    def calls(self, voices: Sequence[Voice]) -> Iterator[list[Take]]:
        """Random pairs of takes. An odd one out is not used."""
        takes = [Take(voice, samples) for voice in voices for samples in voice.calls]
        order = self.rng.permutation(len(takes))
        return ([takes[a], takes[b]] for a, b in zip(order[::2], order[1::2], strict=False))

    def place(self, folder: str, calls: Iterable[Sequence[Take]], **oddities: Any) -> list[Placed]:
        placed = []
        for takes, name in zip(calls, self.names, strict=False):
            self.record(f"{folder}/{name}.sph", takes, **oddities)
            placed += [Placed(take.voice, name, side) for take, side in zip(takes, "AB", strict=False)]
        return placed

    def switchboard(self, phase: int, voices: Sequence[Voice]) -> None:
        calls, sides = [], []
        for takes, number in zip(self.calls(voices), self.numbers, strict=False):
            pins = ",".join(str(take.voice.pin) for take in takes)
            genders = ",".join(take.voice.gender.upper() for take in takes)
            audio, row = {
                1: (f"LDC98S75/CD1_of_26/SWB2/SW_{number}.SPH", f"sw_{number}.sph,970101,{pins},300,{genders}"),
                2: (f"LDC99S79/DISC1/swb2/sw_{number}.sph", f"{number},970101,{pins},{genders}"),
                3: (f"LDC2002S06/DISC1/data/sw_{number}.sph", f"{number},970101,1200,{pins},{genders}"),
            }[phase]
            self.record(audio, takes)
            calls.append(row)
            sides += [
                f'sw_{number},970101,{t.voice.pin},{s},"clear, no echo"' for t, s in zip(takes, "AB", strict=True)
            ]
        docs = {1: "LDC98S75/docs", 2: "LDC99S79/DISC1/doc", 3: "LDC2002S06/DISC1/docs"}[phase]
        self.write(f"{docs}/callstat.tbl", calls)
        if phase == 2:
            self.write(f"{docs}/callinfo.tbl", sides)

    def training_lists(self, folder: str, name: str, placed: Sequence[Placed], sided: bool = True) -> None:
        for gender in {p.voice.gender for p in placed}:
            files = [f"{p.name}.sph" + f":{p.side}" * sided for p in placed if p.voice.gender == gender]
            self.write(f"{folder}/{_FOLDER[gender]}/{name}.trn", [f"{next(self.numbers)} {file}" for file in files])

    def sre04(self, voices: Sequence[Voice]) -> list[Placed]:
        folder = "LDC2006S44/r93_6_1/sp04-06/train"
        placed = self.place(f"{folder}/data", ([take] for call in self.calls(voices) for take in call))
        self.training_lists(folder, "1side", placed, sided=False)
        return placed

    def sre05(self, voices: Sequence[Voice]) -> list[Placed]:
        """The test files share one folder. Their key also lists files that are of no use as telephone sides."""
        calls, folder = list(self.calls(voices)), "LDC2011S04/data/speech"
        train = self.place("LDC2011S01/data/speech", calls[::2])
        self.training_lists("LDC2011S01/data", "1conv4w", train)
        tests = self.place(folder, calls[1::2])
        microphone = self.place(folder, calls[:1], line="microphone")
        summed, no_side, no_gender = self.place(folder, [calls[0][:1]]) + self.place(folder, calls[:1] * 2)[::2]
        rows = [(p.name, p.side.lower(), p.voice.gender) for p in tests + microphone]
        rows += [(summed.name, "x1", "f"), (summed.name, "x2", "m"), (no_side.name, "-", "f")]
        rows += [(no_gender.name, "a", "-"), ("xxxx", "a", "f")]
        lines = [f"M{next(self.numbers)} {name} E 1 {side} 0 - - {gender}" for name, side, gender in rows]
        self.write("LDC2011S04/sre05-key-v7b.txt", lines)
        return train + tests + microphone

    def sre06(self, voices: Sequence[Voice]) -> list[Placed]:
        placed = self.place("LDC2011S09/data/train/data", self.calls(voices))
        self.training_lists("LDC2011S09/data/train", "1conv4w", placed)
        return placed

    def damaged(self, voice: Voice) -> list[tuple[str, list[Placed]]]:
        """An empty file, a call with a silent side, and a file that is cut short, with their years."""
        take = Take(voice, voice.calls[0])
        listed = []
        for year, folder, takes, size in (
            ("sre2004", "LDC2006S44/r93_6_1/sp04-06/train/data", [take], 0),
            ("sre2005", "LDC2011S01/data/speech", [Take(voice, 0 * take.samples), take], None),
            ("sre2006", "LDC2011S09/data/train/data", [take, take], 1024 + len(take.samples) // 2),
        ):
            listed.append((year, self.place(folder, [takes], size=size)[:1]))
        return listed

    def sre08(self, voices: Sequence[Voice]) -> list[Placed]:
        calls = list(self.calls(voices))
        train = self.place("LDC2011S05/data/train/data/short2", calls[::2])
        tests = self.place("LDC2011S08/data/test/data/short3", calls[1::2])
        microphone = self.place("LDC2011S08/data/test/data/short3", calls[:1])
        self.training_lists("LDC2011S05/data/train", "short2", train)
        keys = "LDC2011S08/data/keys/NIST_SRE08_KEYS.v0.1"
        models = dict(zip(self.numbers, train, strict=False))
        rows = [f"{n},{p.voice.gender},{p.name}:{p.side.lower()},{p.voice.pin},phonecall" for n, p in models.items()]
        self.write(f"{keys}/model-keys/NIST_SRE08_short2.model.key", ["model_id,gender,segment,speaker,type", *rows])
        rows = [
            f"{n},{test.name},{test.side.lower()},{_label(model, test)},{_flags(8, condition)}"
            for n, model in models.items()
            for group, condition in ((tests, 6), (microphone, 5))
            for test in group
        ]
        self.write(f"{keys}/trial-keys/NIST_SRE08_short2-short3.trial.key", ["model_id,segment,channel,type", *rows])
        return train + tests + microphone

    def sre10(self, voices: Sequence[Voice]) -> None:
        folder = "LDC2017S06/data/eval"
        placed = self.place(f"{folder}/data/phonecall/tel", self.calls(voices))
        first: dict[int, list[Placed]] = {}
        for p in placed:
            first.setdefault(p.voice.pin, []).append(p)
        tests = [p for own in first.values() for p in own[2:]]
        # The extended lists enrol a second call of each speaker.
        for lists, most in (("core", 1), ("coreext", 2)):
            models = dict(zip(count(30001), (p for own in first.values() for p in own[:most]), strict=False))
            trials = [(n, m, t) for n, m in models.items() for t in tests if t.voice.gender == m.voice.gender]
            self.write(f"{folder}/train/{lists}.trn", [_listed(n, m) for n, m in models.items()])
            self.write(f"{folder}/trials/{lists}-{lists}.ndx", [_listed(n, t) for n, _, t in trials])
            rows = [
                # Some trials are not scored, and some belong to condition 6.
                f"{n},{t.name},{t.side.lower()},{_label(m, t)},{'YN'[i % 50 == 49]},{_flags(9, 5 + (i % 7 == 6))}"
                for i, (n, m, t) in enumerate(trials)
            ]
            self.write(f"{folder}/keys/{lists}-{lists}.trialkey.csv", ["modelid,segmentid,channel,type,scored", *rows])
            rows = [f"{n},{m.voice.pin}" for n, m in models.items()]
            self.write(f"{folder}/keys/{lists}.modelkey.csv", ["modelid,speakerid", *rows])


def _listed(model: int, placed: Placed) -> str:
    return f"{model} {placed.voice.gender} phonecall/tel/{placed.name}.sph:{placed.side}"


def _label(model: Placed, test: Placed) -> str:
    return "target" if model.voice is test.voice else "nontarget"


def _flags(conditions: int, chosen: int) -> str:
    return ",".join("NY"[condition == chosen] for condition in range(1, conditions + 1))
