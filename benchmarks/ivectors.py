"""UBM training, extractor training and extraction beside Kaldi, on the same features and at the same model sizes.

    python benchmarks/ivectors.py TRAIN.scp TEST.scp     256 Gaussians, 100 dimensions, five iterations
    python benchmarks/ivectors.py --paper-size           1,024 x 88, 500 dimensions, one iteration, simulated frames

Kaldi follows its sid/ scripts, on every core, but reads finished features and does not compress its posteriors. Its
extractor has --update-variances=false, which is our model and is less work than its default.
"""

import argparse
import re
import shlex
import tempfile
from pathlib import Path

import numpy as np
from harness import Run, kaldi, measure, report

from speakerbox.io.tables.access import table_writer
from speakerbox.runtime.threads import num_cores

CORES = num_cores()
STEPS = Path(__file__).resolve().parents[1] / "recipes" / "steps"


def jobs(line, count=CORES):
    """Run `line` for each JOB at once, and fail if any does."""
    started = "".join(f"({line.replace('JOB', str(job))}) & pid{job}=$!; " for job in range(count))
    return "{ " + started + " && ".join(f"wait $pid{job}" for job in range(count)) + "; }"


def script(*lines):
    return "export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1; " + " && ".join(lines)


def kaldi_ubm(size, num_frames, num_iters_init, num_iters):
    feats = f"'ark:{kaldi('subsample-feats')} --n=2 scp:train.JOB.scp ark:- |'"
    lines = [
        f"{kaldi('gmm-global-init-from-feats')} --num-threads={CORES} --num-frames={num_frames} --num-gauss={size} "
        f"--num-gauss-init={size // 2} --num-iters={num_iters_init} scp:train.scp ubm",
    ]
    if num_iters:
        lines.append(jobs(f"{kaldi('gmm-gselect')} --n=30 ubm {feats} ark:gselect.JOB"))
    return script(
        *lines,
        *num_iters
        * [
            jobs(f"{kaldi('gmm-global-acc-stats')} --gselect=ark:gselect.JOB ubm {feats} ubm.JOB.acc"),
            f"{kaldi('gmm-global-est')} --remove-low-count-gaussians=false ubm "
            f"'{kaldi('gmm-global-sum-accs')} - ubm.*.acc |' ubm 2>ubm.log",
        ],
    )


def kaldi_posteriors(name):
    return f"{kaldi('gmm-global-get-post')} --n=20 --min-post=0.025 ubm scp:{name}.JOB.scp"


def kaldi_extractor(rank, num_iters):
    return script(
        f"{kaldi('gmm-global-to-fgmm')} ubm full_ubm",
        f"{kaldi('ivector-extractor-init')} --ivector-dim={rank} --use-weights=false full_ubm extractor",
        jobs(f"{kaldi_posteriors('train')} ark:post.JOB"),
        *num_iters
        * [
            jobs(
                f"{kaldi('ivector-extractor-acc-stats')} --update-variances=false "
                "extractor scp:train.JOB.scp ark:post.JOB extractor.JOB.acc"
            ),
            f"{kaldi('ivector-extractor-sum-accs')} extractor.*.acc total.acc",
            f"{kaldi('ivector-extractor-est')} --num-threads={CORES} extractor total.acc extractor",
        ],
    )


def kaldi_extraction():
    extract = f"{kaldi('ivector-extract')} --compute-objf-change=false extractor scp:all.JOB.scp ark,s,cs:- ark:iv.JOB"
    return script(jobs(f"{kaldi_posteriors('all')} ark:- | {extract}"))


def write_lists(work, name, lines):
    lines = sorted(lines)
    (work / f"{name}.scp").write_text("".join(lines))
    for job in range(CORES):
        (work / f"{name}.{job}.scp").write_text("".join(lines[job::CORES]))


def compare(work, rows, repeats):
    """Time each (job, our command, Kaldi's), and return the totals. Without Kaldi's, only ours runs."""
    runs = [], []
    for job, *commands in rows:
        for side, line in zip(runs, commands, strict=False):
            side.append(measure(line, repeats, cwd=work))
        report(job, runs[0][-1], "Kaldi", runs[1][-1] if len(commands) == 2 else None)
    return [Run(sum(run.seconds for run in side), max((run.gigabytes for run in side), default=0)) for side in runs]


def real_speech(work, train, test, repeats):
    train, test = (Path(name).read_text().splitlines(keepends=True) for name in (train, test))
    write_lists(work, "train", train)
    write_lists(work, "all", train + test)
    rows = [
        ("UBM", "speakerbox ubm-train --subsample=2 scp:train.scp ubm.h5 2>ours.log", kaldi_ubm(256, 200_000, 20, 4)),
        ("Extractor", "speakerbox extractor-train ubm.h5 scp:train.scp extractor.h5", kaldi_extractor(100, 5)),
        ("Extraction", "extract-ivectors extractor.h5 scp:all.scp ark:ivectors.ark", kaldi_extraction()),
    ]
    ours, theirs = compare(work, rows, repeats)
    report("All three", ours, "Kaldi", theirs)
    for nj in (1, CORES):
        steps = [
            "train_ubm.sh --subsample 2 train.scp steps/ubm",
            "train_extractor.sh steps/ubm/final.h5 train.scp steps/extractor",
            "extract_ivectors.sh steps/extractor/final.h5 all.scp steps/all",
        ]
        line = " && ".join(f"SPEAKERBOX_NJ={nj} {shlex.quote(str(STEPS))}/{step}" for step in steps)
        report(f"The shell steps, --nj {nj}", measure(f"rm -rf steps && {line}", repeats, cwd=work), "Kaldi", theirs)
    likelihoods = (
        re.findall(r"log-likelihood (\S+)", (work / "ours.log").read_text())[-1],
        re.findall(r"Overall likelihood per frame = (\S+)", kaldi_likelihood(work))[-1],
    )
    print("\nUBM log-likelihood per training frame: ours {} (before its last update), Kaldi's {}".format(*likelihoods))


def kaldi_likelihood(work):
    feats = f"'ark:{kaldi('subsample-feats')} --n=2 scp:train.scp ark:- |'"
    return measure(f"{kaldi('gmm-global-acc-stats')} ubm {feats} /dev/null 2>&1", cwd=work).stdout


def paper_size(work, size=1024, dim=88, rank=500, num_utterances=512, num_frames=1000):
    rng = np.random.default_rng(0)
    means, loadings = rng.standard_normal((size, dim)), 0.05 * rng.standard_normal((size, dim, 20))
    with table_writer(f"ark,scp:{work}/feats.ark,{work}/feats.scp") as writer:
        for u in range(num_utterances):
            x = (means + loadings @ rng.standard_normal(20))[rng.integers(size, size=num_frames)]
            writer.write(f"utt{u:04}", (x + rng.standard_normal(x.shape)).astype(np.float32))
    for name in ("train", "all"):
        write_lists(work, name, (work / "feats.scp").read_text().splitlines(keepends=True))
    measure(kaldi_ubm(size, 50_000, 4, 0), cwd=work)
    rows = [
        ("UBM, with one full-covariance iteration", "speakerbox ubm-train --num-gauss=1024 --num-iters=1 "
         "--num-full-iters=1 scp:train.scp full.h5"),
        ("UBM, diagonal", "speakerbox ubm-train --num-gauss=1024 --num-iters=1 scp:train.scp ubm.h5"),
        ("Extractor, one iteration", f"speakerbox extractor-train --ivector-dim={rank} --num-iters=1 "
         "ubm.h5 scp:train.scp extractor.h5", kaldi_extractor(rank, 1)),
        ("Extraction", "extract-ivectors extractor.h5 scp:all.scp ark:ivectors.ark", kaldi_extraction()),
    ]  # fmt: skip
    compare(work, rows, repeats=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", help="two scp files of features, with absolute paths")
    parser.add_argument("--paper-size", action="store_true")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    if len(args.features) != (0 if args.paper_size else 2):
        parser.error("give TRAIN.scp and TEST.scp, or --paper-size")
    with tempfile.TemporaryDirectory() as folder:
        if args.paper_size:
            paper_size(Path(folder))
        else:
            real_speech(Path(folder), *args.features, args.repeats)


if __name__ == "__main__":
    main()
