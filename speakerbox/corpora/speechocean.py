"""speechocean762 (Zhang et al., Interspeech 2021): Kaldi data folders whose audio paths start at its root."""

import logging
from pathlib import Path

from speakerbox.corpora.data_folder import write_data_folder
from speakerbox.io.atomic import output_folder
from speakerbox.io.audio.conversion import wav_entry
from speakerbox.io.lists.text import read_map
from speakerbox.io.streams import is_command
from speakerbox.runtime.errors import InputError, some

log = logging.getLogger(__name__)

SETS = {"dev": "train", "eval": "test"}


def prepare(corpus: Path, data: Path) -> None:
    """Write DATA/dev and DATA/eval with absolute paths. Only eval must have speaker labels."""
    sets = {name: _read_set(corpus.resolve(), half, labelled=name == "eval") for name, half in SETS.items()}
    with output_folder(data):
        for name, tables in sets.items():
            write_data_folder(data / name, *tables)
            log.info("%s: %d utterances from %s", name, len(tables[0]), SETS[name])


def _read_set(corpus: Path, half: str, labelled: bool) -> list[dict[str, str]]:
    """wav.scp, utt2spk and spk2gender."""
    wav_scp, utt2spk, spk2gender = (corpus / half / name for name in ("wav.scp", "utt2spk", "spk2gender"))
    if not wav_scp.is_file():
        raise InputError(f"{wav_scp} is missing; expected the folder that holds train/, test/ and WAVE/")
    sources = read_map(wav_scp, ("recording", "path"), rest=True)
    if not sources:
        raise InputError(f"{wav_scp}: lists no audio")
    speakers = {}
    if labelled or utt2spk.exists():
        speakers = read_map(utt2spk)
        if missing := [key for key in sources if key not in speakers]:
            raise InputError(f"{utt2spk}: no speaker for {len(missing)} utterances of wav.scp: {some(missing)}")
    wav = {key: source if is_command(source) else wav_entry(corpus / source) for key, source in sources.items()}
    return [wav, speakers, read_map(spk2gender, ("speaker", "gender")) if spk2gender.exists() else {}]
