"""Table specifiers: Kaldi's `ark:` and `scp:`, our `h5:`, `npy:`, `npz:` and `csv:`, and bare paths."""

import os
from dataclasses import dataclass

from speakerbox.io.pickles import PICKLE_SUFFIXES, pickle_advice
from speakerbox.io.streams import SPECIFIER, Name, as_name, describe, is_replaceable
from speakerbox.runtime.errors import InputError

_KINDS = ("ark", "scp", "h5", "npy", "npz", "csv")
_SUFFIXES = {f".{kind}": kind for kind in _KINDS} | {".hdf5": "h5", ".ark.gz": "ark", ".scp.gz": "scp"}
_SUFFIXES |= {".hdf": "h5", ".tsv": "csv", ".csv.gz": "csv", ".tsv.gz": "csv"}
_READ_OPTIONS = ("s", "ns", "cs", "ncs", "o", "no", "p", "np", "bg", "t", "b")
_WRITE_OPTIONS = ("t", "b", "f", "nf", "p")


@dataclass(frozen=True)
class Specifier:
    kind: str
    name: str
    index: str | None = None  # the scp written beside an archive, or the id list of a .npy file
    text: bool = False
    flush: bool = False
    permissive: bool = False

    def __str__(self) -> str:
        return describe(self.name)


def parse_rspecifier(spec: Name) -> Specifier:
    """Parse the name of a table to read. Kaldi's promises of order (s, cs, o) are accepted and not needed."""
    spec = as_name(spec)
    if spec.lower().endswith(PICKLE_SUFFIXES) and not SPECIFIER.match(spec):
        raise InputError(f"{spec}: {pickle_advice(spec)}")
    options, name = (["npy"], spec) if os.path.isdir(spec) else _split(spec, _READ_OPTIONS)
    kinds = [option for option in options if option in _KINDS]
    if len(kinds) != 1:
        raise InputError(f"'{spec}': a table to read has exactly one of {', '.join(_KINDS)}")
    name, index = _split_npy(name) if kinds == ["npy"] else (name, None)
    return Specifier(kinds[0], name, index, permissive=_is_on(options, "p", "np"))


def parse_wspecifier(spec: Name) -> Specifier:
    """Parse the name of a table to write."""
    spec = as_name(spec)
    options, name = _split(spec, _WRITE_OPTIONS)
    kinds = [option for option in options if option in _KINDS]
    index = None
    if "csv" in kinds:
        raise InputError(f"'{spec}': CSV tables are only read; ark,t:FILE writes text")
    if kinds == ["scp"] and name == spec:
        # Not x.ark for x.scp: that may be the very input, and the user did not name it.
        kinds, name, index = ["ark"], f"{spec}.ark", spec
    elif kinds == ["ark", "scp"]:
        name, index = _split_pair(name, ".ark")
        if not index or not is_replaceable(name) or name.endswith(".gz") or _same_file(name, index):
            raise InputError(f"'{spec}': expected ark,scp:ARCHIVE,SCP with an uncompressed regular file as ARCHIVE")
    elif kinds == ["npy"]:
        name, index = _split_npy(name)
    elif len(kinds) != 1:
        raise InputError(f"'{spec}': a table to write has one of ark, scp, h5, npy, npz, or ark,scp in that order")
    if "t" in options and kinds[0] not in ("ark", "scp"):
        raise InputError(f"'{spec}': only Kaldi archives can be text")
    return Specifier(kinds[0], name, index, _is_on(options, "t", "b"), _is_on(options, "f", "nf"), "p" in options)


def _split(spec: str, allowed: tuple[str, ...]) -> tuple[list[str], str]:
    prefix, colon, name = spec.partition(":")
    options = [option.strip() for option in prefix.split(",")]
    if colon and any(option in _KINDS for option in options):
        for option in options:
            if option not in _KINDS + allowed:
                raise InputError(f"'{spec}': unknown option '{option}'; expected any of {', '.join(allowed)}")
        return options, name.strip()
    if spec == "-":
        return ["ark"], spec
    for suffix, kind in _SUFFIXES.items():
        if spec.lower().endswith(suffix):
            return [kind], spec
    if ".npy," in spec:
        return ["npy"], spec
    raise InputError(
        f"'{spec}' does not name a table: expected ark:FILE, scp:FILE, h5:FILE, "
        "a path ending in .ark, .scp, .h5, .npy, .npz or .csv, or a folder of .npy files"
    )


def _is_on(options: list[str], on: str, off: str) -> bool:
    return [option for option in options if option in (on, off)][-1:] == [on]


def _split_pair(names: str, suffix: str) -> tuple[str, str]:
    """Split at the comma after `suffix`, so that folders may hold commas, or else at the first comma."""
    first, found, second = names.partition(f"{suffix},")
    if found:
        return first + suffix, second
    first, _, second = names.partition(",")
    return first, second


def _split_npy(names: str) -> tuple[str, str]:
    if ".npy," not in names and (names.lower().endswith(".npy") or "," not in names or os.path.isdir(names)):
        return names, f"{os.path.splitext(names)[0]}.ids"
    return _split_pair(names, ".npy")


def _same_file(first: str, second: str) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)
