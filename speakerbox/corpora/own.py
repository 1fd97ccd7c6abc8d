"""A user's own corpus: a tree of audio, a Kaldi data folder, or embeddings."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from speakerbox.corpora.data_folder import write_data_folder
from speakerbox.io.atomic import output_folder, remove
from speakerbox.io.audio.conversion import wav_entry
from speakerbox.io.lists.text import read_map, write_lines, write_rows
from speakerbox.io.references import files_below
from speakerbox.io.specifiers import parse_rspecifier
from speakerbox.io.streams import is_command, open_input, open_output
from speakerbox.runtime.errors import InputError, some

log = logging.getLogger(__name__)

AUDIO = {
    ".wav",
    ".wave",
    ".flac",
    ".ogg",
    ".oga",
    ".opus",
    ".mp3",
    ".sph",
    ".nist",
    ".aif",
    ".aiff",
    ".au",
    ".caf",
    ".w64",
}
OTHER_AUDIO = {".m4a", ".mp4", ".aac", ".wma", ".amr", ".webm", ".3gp", ".raw", ".pcm"}
SET_NAMES = {"train": ("train", "dev"), "test": ("test", "eval")}
LISTS = ("segments", "utt2spk", "spk2utt", "spk2gender", "utt2reco", "utt2dur")


def prepare(corpus: str, data: Path, role: str = "train") -> None:
    """Make `data` a Kaldi data folder, or one whose file `table` names the embeddings.

    `role` chooses among several tables in one folder.
    """
    folder = Path(corpus).absolute()
    with output_folder(data):
        for name in ("wav.scp", "table", "vectors.scp", *LISTS):
            remove(data / name)
        if not folder.is_dir():
            _note_table(corpus, data)
        elif (folder / "wav.scp").exists():
            _copy_data_folder(folder, data)
        else:
            _prepare_tree(folder, data, role)


def _prepare_tree(folder: Path, data: Path, role: str) -> None:
    files = list(map(Path, files_below(folder)))
    audio, others, arrays = (
        [path for path in files if path.suffix.lower() in kind] for kind in (AUDIO, OTHER_AUDIO, {".npy"})
    )
    unreadable = f"{len(others)} files are in formats that need converting to WAV or FLAC: {some(others, 2)}"
    if audio:
        if others:
            log.warning("%s; they are left out", unreadable)
        write_data_folder(data, {key: wav_entry(path) for key, path in _name_files(audio, folder).items()})
        log.info("%d recordings", len(audio))
        return
    tables = [path for path in files if path.parent == folder and _is_table(path)]
    indexes = [path for path in tables if path.suffix == ".scp"]
    named = [path for path in tables if path.stem in SET_NAMES[role]]
    for choice in ([path for path in named if path in indexes], named, indexes, tables):
        if len(choice) == 1 and (choice is not tables or len(arrays) < 2):
            return _note_table(str(choice[0]), data)
    ids = [path for path in arrays if re.search(r"(^|[-_.])(ids?|keys|names|utts)$", path.stem, re.IGNORECASE)]
    if len(arrays) == 2 and len(ids) == 1 and not tables:
        return _note_table(f"npy:{arrays[arrays[0] in ids]},{ids[0]}", data)
    if len(arrays) > 1 and not any(path.suffix == ".npy" for path in tables):
        write_rows(data / "vectors.scp", _name_files(arrays, folder).items())
        return _note_table(f"scp:{data.absolute()}/vectors.scp", data, folder)
    if len(arrays) == 1 and not tables:  # its reader says where the ids belong
        return _note_table(str(arrays[0]), data)
    if tables:
        raise InputError(f"{folder} holds several tables; name the one to use: {some([path.name for path in tables])}")
    raise InputError(f"{folder}: {unreadable if others else 'found no audio, no wav.scp and no embeddings'}")


def _name_files(paths: Sequence[Path], folder: Path) -> dict[str, Path]:
    """A file's id is its path below `folder`, with _ for blanks, and without its extension unless two share that id."""
    if odd := [repr(str(path)) for path in paths if re.search(r"[\n\r\udc80-\udcff]", str(path))]:
        raise InputError(f"rename the files whose names hold a line break or are not UTF-8: {some(odd)}")
    names = [re.sub(r"\s", "_", str(path.relative_to(folder))) for path in paths]
    stems = Counter(os.path.splitext(name)[0] for name in names)
    if shared := [stem for stem, count in stems.items() if count > 1]:
        log.warning("these ids keep their extensions, since several files share them: %s", some(shared))
    files: dict[str, Path] = {}
    for name, path in zip(names, paths, strict=True):
        stem = os.path.splitext(name)[0]
        if (first := files.setdefault(key := name if stems[stem] > 1 else stem, path)) != path:
            raise InputError(f"{first} and {path} would both have the id '{key}'; rename one")
    return files


def _is_table(path: Path) -> bool:
    with suppress(InputError):
        index = parse_rspecifier(path).index
        return not index or os.path.exists(index)  # without its list of ids, a .npy file is one utterance
    return False


def _note_table(table: str, data: Path, folder: Path | None = None) -> None:
    """Its recordings and durations may lie beside it, as X.utt2reco for X.ark or as in a Kaldi data folder."""
    name = parse_rspecifier(table).name if os.path.exists(table) or ":" in table else table
    if not is_command(name) and not folder and not os.path.exists(name):
        raise InputError(f"{name}: no such file or folder")
    if os.path.basename(name) == "wav.scp":
        return _copy_data_folder(Path(name).absolute().parent, data)
    write_lines(data / "table", [table])
    log.info("embeddings in %s", folder or table)
    for kind in ("segments", "utt2reco", "utt2dur"):
        places = [folder / kind] if folder else [Path(name).with_suffix(f".{kind}"), Path(name).parent / kind]
        if not is_command(name) and (found := next(filter(os.path.isfile, places), None)):
            _copy(found, data / kind)


def _copy_data_folder(folder: Path, data: Path) -> None:
    """Relative paths in wav.scp count from here, as in Kaldi, or else from the data folder or one above it."""
    sources = read_map(folder / "wav.scp", ("recording", "path"), rest=True)
    paths = [source for source in sources.values() if not is_command(source) and not os.path.isabs(source)]
    roots = [Path.cwd(), folder, *folder.parents]
    root = max(roots, key=lambda root: sum(os.path.exists(root / path) for path in paths[:100]))
    write_rows(data / "wav.scp", ((key, at if is_command(at) else root / at) for key, at in sources.items()))
    for name in LISTS:
        if (folder / name).exists():
            _copy(folder / name, data / name)
    log.info("a data folder of %d recordings", len(sources))


def _copy(source: Path, target: Path) -> None:
    with open_input(source) as old, open_output(target) as new:
        new.write(old.read())
