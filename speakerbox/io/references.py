"""The files behind a name: those that a specifier, a pipe, an scp or a data folder leads to."""

import glob
import gzip
import os
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import pairwise

from speakerbox.io.specifiers import parse_rspecifier
from speakerbox.io.streams import Name, is_command, split_offset
from speakerbox.runtime.errors import InputError

_DATA_FOLDER_FILES = ("wav.scp", "segments", "utt2spk", "spk2utt", "spk2gender", "utt2reco", "reco2file_and_channel")
_ARCHIVE = re.compile(r"[ \t]([^\s\0]+):\d")
_PREFIX = re.compile(r"(?:--[\w-]+=)?(?:(?:\w+,)*[a-z]\w+(?:,\w+)*:)?")


def files_read(name: str, wanted: Collection[str] | None = None, is_list: bool = False) -> Iterator[str]:
    """Paths that reading `name` may open. Some may not exist, since any word of a command counts.

    The lines of an scp are followed, as are those of any file if `is_list`. Given `wanted` base names, only lines that
    mention one are, which is much quicker. A folder is yielded as it is.
    """
    if not os.path.exists(name) and (prefix := _PREFIX.match(name)) and prefix[0]:
        kinds = re.split("[=,:]", prefix[0])
        with suppress(InputError):  # not a table, or a fault that its reader reports
            spec = parse_rspecifier(name)
            if spec.index:
                yield from files_read(spec.index, wanted)
                name = prefix[0] + spec.name
        yield from files_read(name[prefix.end() :].strip(), wanted, is_list or "scp" in kinds or "htk" in kinds)
    elif is_command(name):
        for word in (word for word in shell_words(name) if word not in ("-", "|")):
            for path in glob.glob(os.path.expanduser(word)) if set(word) & set("*?[~") else ():
                yield from files_read(path, wanted, is_list)
            yield from files_read(word.rstrip("| "), wanted, is_list)
    else:
        path = "/dev/stdin" if name == "-" else name if os.path.exists(name) else _file_of(name)
        yield path
        if name.lower().endswith(".npy"):
            yield f"{name[:-4]}.ids"
        if name != "-" and (is_list or name.lower().endswith((".scp", ".scp.gz"))):
            places = places_in(path, wanted)
            yield from dict.fromkeys(_file_of(place) for place in places if not is_command(place))
            yield from (file for place in filter(is_command, places) for file in files_read(place, ()))


def data_folder_files(name: str, wanted: Collection[str] | None = None) -> Iterator[str]:
    """`files_read` for a Kaldi data folder or a wav.scp."""
    if not os.path.isdir(name):
        yield from files_read(name, wanted, is_list=True)
        return
    for file in _DATA_FOLDER_FILES:
        yield from files_read(os.path.join(name, file), wanted)


def files_below(folder: Name, above: Collection[str] = ()) -> Iterator[str]:
    """Links are followed, but not in circles. Hidden files are left out, such as the ._x.wav that macOS leaves."""
    if (real := os.path.realpath(folder)) not in above:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if not entry.name.startswith("."):
                yield from files_below(entry.path, {*above, real}) if entry.is_dir() else [entry.path]


def places_in(path: str, wanted: Collection[str] | None) -> list[str]:
    """What follows the id, on those lines of an scp that mention one of the `wanted` names."""
    if (wanted is not None and not wanted) or not os.path.isfile(path):
        return []
    try:
        with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
            text = os.fsdecode(file.read())
    except OSError, EOFError:  # for its reader to report
        return []
    names = [name for name in wanted or [""] if name in text]
    if wanted:  # archives are few, so it costs little to see which are links to a wanted name
        names += [file for file in set(_ARCHIVE.findall(text)) if os.path.basename(os.path.realpath(file)) in wanted]
    lines = [line for line in text.splitlines() if any(name in line for name in names)] if names else []
    return [line.split(None, 1)[-1].strip().strip('"') for line in lines if line.strip()]


def _file_of(place: str) -> str:
    """`feats.ark:9[0:99]` is in feats.ark."""
    return split_offset(re.sub(r"\[[\d:,]*\]$", "", place))[0]


def shell_words(command: str) -> list[str]:
    if not re.search(r"""['"\\<>;&()]""", command):  # a wav.scp may have a million, and shlex is slow
        return command.replace("|", " | ").split()
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # an open quote, which the shell reports
        return command.split()


def files_overwritten(command: str) -> list[str]:
    """The files that a command's `>` would empty."""
    words = shell_words(command)
    return [os.path.expanduser(path) for mark, path in pairwise(words) if mark in (">", ">|", "&>")]


def scripts_into(archive: str, scripts: Collection[str]) -> dict[str, set[str]]:
    """Those of the scp files that point at offsets in `archive`, each with its places there."""
    names = {os.path.basename(archive), os.path.basename(os.path.realpath(archive))}
    found = {}
    for script in scripts:
        places = {place for place in places_in(script, names) if _file_of(place) != place}
        # A relative path counts from the folder in which the scp is used, which may not be ours.
        same = {
            path
            for path in set(map(_file_of, places))
            if (os.path.samefile(path, archive) if os.path.exists(path) else os.path.basename(path) in names)
        }
        if same:
            found[script] = {place for place in places if _file_of(place) in same}
    return found
