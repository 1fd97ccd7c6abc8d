"""What people and other tools call the columns of a list, and how they spell a trial's label."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

# Names after a "|" count only where the header has none from before it: `file` is the utterance in `file,speaker`,
# but not in `utt,file,speaker`.
COLUMN_NAMES = {
    "utterance": "utt seg segment | id key ivector vector | file wav audio rec recording path filepath audiopath",
    "speaker": "spk spkr model | person subject client cluster | class label enroll | id",
    "recording": "rec reco | session call video | id key | file wav audio utt utterance speaker",
    "path": "filepath wavpath audiopath audiofilepath location command | wav audio | file",
    "start": "begin starttime tbeg onset | offset",
    "end": "stop endtime tend | offset",
    "duration": "dur durationsec durationsecond | length second sec",
    "channel": "chan side",
    "gender": "sex",
    "count": "num numutt n",
    "enroll": "enrol enrollment enrolment model ref reference | first speaker spk tarspkanon",
    "test": "probe query seg segment | second com eval evaluation trialanon utt utterance | file wav audio",
    "label": "lab target targettype istarget trialtype trialstatus asvlabel truelabel ytrue"
    " | key truth groundtruth gt answer same issame samespeaker | type class",
    "score": "sc llr similarity | asvscore cosine | sasvscore",
}
NONTARGET, TARGET, SPOOF, BONA_FIDE = range(4)
PLAIN_LABELS = {  # these may be something else than a label
    **{form % value: int(value > 0) for form in ("%f", "%.18e") for value in (-1, 0, 1)},  # as np.savetxt writes them
    **dict.fromkeys(["0", "-1", "0.0", "-1.0", "false", "no", "different"], NONTARGET),
    **dict.fromkeys(["1", "+1", "1.0", "true", "yes", "same"], TARGET),
}
LABELS = {
    **{"nontarget": NONTARGET, "target": TARGET, **PLAIN_LABELS, "tgt": TARGET, "genuine": TARGET},
    **dict.fromkeys(["non-target", "non_target", "imp", "impostor", "imposter"], NONTARGET),
    **{"spoof": SPOOF, "bonafide": BONA_FIDE},
}

ANY = "value"
"""A column that may have any name."""
NUMBERED = re.compile(r"(utt|utterance|file|filename|path|wav|audio|id|(spk|speaker))_?([12])", re.I)
_RANKS = {
    column: {name: rank for rank, tier in enumerate([column, *names.split("|")]) for name in tier.split()}
    for column, names in COLUMN_NAMES.items()
}
_RANKS["id"] = _RANKS["speaker"] | _RANKS["utterance"] | {"id": 0, "speaker": 2, "spk": 2, "model": 2}  # either's
_DECISION = re.compile("pred|decision|hyp|^est|^out|^sys")  # a system's own answer would grade it as perfect
_USUAL, _LAST = 1, 9  # the ranks of a column's usual names, and of any name that may do
_WORDS = re.compile(r"(?!.*\.(wav|flac|sph|mp3|opus|ogg|m4a|npy|ark)$)[^\W\d][\w\s.:#%?()\[\]\uff08\uff09-]*", re.I)


def plain(name: str) -> str:
    """A name without case, punctuation, or a size in square brackets."""
    return re.sub(r"\[.*|[\W_]", "", name.lower())


def may_be_name(field: str) -> bool:
    """Whether a field is made of words, unlike a number or a path."""
    return bool(_WORDS.fullmatch(field))


@lru_cache(maxsize=1024)
def rank(field: str, column: str) -> int | None:
    """How well a header's field names a column: 0 is best, and None is not at all."""
    if column == ANY:
        return _LAST
    if not may_be_name(field):
        return None
    if numbered := NUMBERED.fullmatch(field):
        return _USUAL + bool(numbered[2]) if column == ("enroll" if numbered[3] == "1" else "test") else None
    name = plain(field)
    stems = [name, re.sub(r"(ids?|name|s)$", "", name)]
    if column in ("enroll", "test"):
        stems.append(re.sub(r"(file|path|wav|audio|utt|utterance|segment)$", "", stems[1]))
    ranks = _RANKS.get(column, {plain(column): 0})
    endings = {"score": ("score", "similarity"), "label": () if _DECISION.search(name) else ("label",)}
    last = _LAST if stems[1].endswith(endings.get(column, ())) else None  # as in plda_score
    return next((ranks[stem] for stem in stems if stem in ranks), last)


def positions(names: Sequence[str], columns: Sequence[str], *, usual: bool = False) -> list[int] | None:
    """Where `names` put each of `columns`, or None if one is missing or in doubt. `usual` takes no loose names."""
    worst = _USUAL if usual else _LAST
    choices = [
        [(found, i) for i, name in enumerate(names) if (found := rank(name, column)) is not None and found <= worst]
        if column != ANY
        else [(0, i) for i, name in enumerate(names) if name != "-"]
        for column in columns
    ]
    readings = sorted((sorted(r for r, _ in choice), [i for _, i in choice]) for choice in product(*choices))
    readings = [reading for reading in readings if len(set(reading[1])) == len(columns)]
    return readings[0][1] if readings and (len(readings) == 1 or readings[0][0] < readings[1][0]) else None


def is_number(field: str) -> bool:
    """Whether a field is a number. One with leading zeros is an id."""
    return bool(re.fullmatch(r"[+-]?((?!0\d)(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan|1\.#inf)", field, re.I))
