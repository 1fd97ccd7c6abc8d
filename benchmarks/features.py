"""Features from WAV beside Kaldi on two cores: MFCCs, energy VAD, deltas, sliding mean subtraction, frame selection.

Usage: KALDI_BIN=DIR python benchmarks/features.py [--corpus DIR] [--hours H] [--repeats N] [CASE...]

With --corpus, speechocean762 is the audio. Otherwise it is noise in bursts, which costs both sides the same.
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from harness import kaldi, measure, report

ROOT = Path(__file__).resolve().parents[1]
RATE = 16000
CASES = ("utterances", "scipy", "step", "long", "segments", "tiny")


def clips(corpus, hours):
    if corpus:
        for path in sorted(corpus.glob("WAVE/*/*")):
            yield soundfile.read(path, dtype="int16")[0]
        return
    rng = np.random.default_rng(0)
    for length in rng.integers(2 * RATE, 6 * RATE, int(hours * 900)):
        level = np.where(np.arange(length) % RATE < 0.6 * RATE, 2000, 10)
        yield (level * rng.standard_normal(length, np.float32)).astype(np.int16)


def write_folder(folder, recordings, segments=None):
    """A data folder, and for Kaldi's two jobs the halves of its list of utterances."""
    folder.mkdir()
    lines = [f"{path.stem} {path}\n" for path in recordings]
    (folder / "wav.scp").write_text("".join(lines))
    if segments:
        (folder / "segments").write_text("".join(lines := segments))
    for job, half in enumerate((lines[: len(lines) // 2], lines[len(lines) // 2 :])):
        (folder / f"half{job}").write_text("".join(half))


def prepare(work, corpus, hours):
    short, long = [], [work / "long0.wav", work / "long1.wav"]
    with soundfile.SoundFile(long[0], "w", RATE, 1) as first, soundfile.SoundFile(long[1], "w", RATE, 1) as second:
        for index, samples in enumerate(clips(corpus, hours)):
            short.append(work / f"u{index:06}.wav")
            soundfile.write(short[-1], samples, RATE)
            if (file := second if index % 2 else first).frames < 3600 * RATE:
                file.write(samples)
        seconds = first.frames // RATE
    write_folder(work / "utterances", short)
    write_folder(work / "tiny", short[:2])
    write_folder(work / "long", long)
    write_folder(work / "segments", long[:1], [f"s{t:05} long0 {t} {t + 4}\n" for t in range(0, seconds - 4, 4)])
    return {
        "utterances": f"{len(short):,} utterances in one process",
        "scipy": "the same with scipy.fft",
        "step": f"{len(short):,} utterances through make_features.sh",
        "long": f"two recordings of {seconds // 60} minutes",
        "segments": "one of those in segments of 4 s",
        "tiny": "two utterances",
    }


def kaldi_jobs(case, configs):
    audio = f"{kaldi('extract-segments')} scp:wav.scp half$j ark:- |" if case == "segments" else ""
    job = f"""
        {audio} {kaldi("compute-mfcc-feats")} {configs[0]} {"ark:-" if audio else "scp:half$j"} ark:mfcc$j.ark &&
        {kaldi("compute-vad")} {configs[1]} ark:mfcc$j.ark ark:vad$j.ark &&
        {kaldi("add-deltas")} ark:mfcc$j.ark ark:- |
        {kaldi("apply-cmvn-sliding")} --center --cmn-window=300 ark:- ark:- |
        {kaldi("select-voiced-frames")} ark:- ark,s,cs:vad$j.ark ark:feats$j.ark"""
    return f"(j=0; {job}) & (j=1; {job}) && wait $!"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--hours", type=float, default=5.6)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        titles = prepare(work, args.corpus, args.hours)
        for dither in (1, 0):  # 1 is the default of both; drawing the noise is most of Kaldi's time
            (work / "mfcc.conf").write_text((ROOT / "conf/mfcc-16k.conf").read_text() + f"--dither={dither}\n")
            configs = ["--config=../mfcc.conf", shlex.quote(f"--config={ROOT}/conf/vad.conf")]
            peers = {}
            for case in args.cases:
                data = "utterances" if case in ("scipy", "step") else case
                ours = f"speakerbox compute-feats {' '.join(configs)} --norm=cmn --center --cmn-window=300 . ours.ark"
                if case == "scipy":
                    program = shlex.join([sys.executable, str(ROOT / "benchmarks/scipy_spectrum.py")])
                    ours = ours.replace("speakerbox", program, 1)
                if case == "step":
                    step = shlex.quote(f"{ROOT}/recipes/steps/make_features.sh")
                    ours = f"{step} --mfcc-config ../mfcc.conf --delta-order 2 --norm cmn . ../exp$$"
                if data not in peers:
                    peers[data] = measure(kaldi_jobs(data, configs), args.repeats, work / data)
                run = measure(ours, args.repeats, work / data)
                report(f"Features, {titles[case]}, --dither={dither}", run, "Kaldi, two jobs", peers[data])


if __name__ == "__main__":
    main()
