"""The built-in recogniser beside pocketsphinx's own monophone decoder, on every 50th utterance of speechocean762.

Usage: python benchmarks/phones.py CORPUS

Times are processor seconds on one thread, without start-up. pocketsphinx gives labels only, and ours posteriors too.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pocketsphinx
import soundfile
from threadpoolctl import threadpool_limits

from speakerbox.features.phones.recogniser import Recogniser
from speakerbox.io.audio.recordings import resample
from speakerbox.io.models.sphinx import read_phone_model

NON_SPEECH = ["SIL", "+SPN+", "+NSN+"]


def label_all(label, utterances):
    """Each utterance's frame labels, and the seconds taken."""
    label(utterances[0])
    start = time.process_time()
    return [label(samples) for samples in utterances], time.process_time() - start


def agreement(first, second):
    a, b = np.array([pair for x, y in zip(first, second, strict=True) for pair in zip(x, y, strict=False)]).T
    speech = np.isin(a, NON_SPEECH) == np.isin(b, NON_SPEECH)
    return f"{(a == b).mean():.1%} of frames on the phone, {speech.mean():.1%} on speech or not"


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    threadpool_limits(1)
    utterances = [soundfile.read(path, dtype="int16")[0] for path in sorted(Path(sys.argv[1]).glob("WAVE/*/*"))[::50]]
    recogniser = Recogniser(read_phone_model())
    bigram = pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin")
    decoder = pocketsphinx.Decoder(allphone=bigram, allphone_ci=True, lm=None, dict=None, lw=2.0)

    def ours(samples):
        phones = recogniser.phones(recogniser.posteriors(samples))
        return [label for start, end, label in phones for _ in range(round(100 * (end - start)))]

    def theirs(samples):
        decoder.reinit_feat()
        decoder.start_utt()
        decoder.process_raw(samples.tobytes(), full_utt=True)
        decoder.end_utt()
        return [part.word for part in decoder.seg() for _ in range(part.start_frame, part.end_frame + 1)]

    (labels, seconds), (peer, peer_seconds) = label_all(ours, utterances), label_all(theirs, utterances)
    narrow, _ = label_all(ours, [resample(resample(x, 16000, 8000), 8000, 16000) for x in utterances])
    print(f"{len(utterances)} utterances, {sum(map(len, utterances)) / 16000:.0f} s of audio")
    print(f"speakerbox {seconds:.2f} s, pocketsphinx {peer_seconds:.2f} s: {peer_seconds / seconds:.1f}x")
    print(f"They agree in {agreement(labels, peer)}")
    print(f"Ours at 8 kHz agrees with ours at 16 kHz in {agreement(labels, narrow)}")


if __name__ == "__main__":
    main()
