"""What a Kaldi data folder knows about the utterances that became vectors."""

from pathlib import Path

from speakerbox.io.audio.datadir import read_utterances
from speakerbox.io.lists.text import read_map, write_rows


def write_vector_lists(data: Path, scp: str, prefix: str) -> None:
    kept = read_map(scp, ("utterance", "path"), rest=True)
    speakers = read_map(data / "utt2spk") if (data / "utt2spk").exists() else {}
    speakers = {key: speaker for key, speaker in speakers.items() if key != speaker}  # its own speaker is no label
    recordings = {}
    if (data / "utt2reco").exists():
        recordings = read_map(data / "utt2reco", ("utterance", "recording"))
    elif (data / "segments").exists():
        recordings = {utterance.key: utterance.recording for utterance in read_utterances(str(data))}
    if len(set(recordings.values())) == len(recordings):  # no two share one
        recordings = {}
    for name, table in (("utt2spk", speakers), ("utt2reco", recordings)):
        if rows := [(key, table[key]) for key in kept if key in table]:
            write_rows(f"{prefix}.{name}", rows)
        else:
            Path(f"{prefix}.{name}").unlink(missing_ok=True)
