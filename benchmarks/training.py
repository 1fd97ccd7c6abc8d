"""Time training beside Kaldi, naffprop and faiss.

python benchmarks/training.py challenge [VECTORS DIM]   simulated; by default the i-vector challenge's 36572 600
python benchmarks/training.py large DIR                 DIR has dev.ark, eval.ark and an utt2spk for each
python benchmarks/training.py beside VECTORS OTHERS     the same commands on two sets, such as wide and narrow ones
"""

import sys
import tempfile

import numpy as np
from clustering import NAFFPROP, python
from corpus import Corpus
from harness import kaldi, measure, report

import speakerbox as sb

# Spherical k-means, told the number of speakers: the usual way to label a large set.
FAISS = """
import sys, faiss, kaldiio, numpy as np
table = dict(kaldiio.load_ark(sys.argv[1]))
x = np.array(list(table.values()))
x -= x.mean(0)
faiss.normalize_L2(x)
model = faiss.Kmeans(x.shape[1], int(sys.argv[2]), niter=20, spherical=True, seed=0)
model.train(x)
open("peer", "w").writelines(f"{key} {label}\\n" for key, label in zip(table, model.assign(x)[1]))
"""


def challenge(work, size=36_572, dim=600):
    size, dim = int(size), int(dim)
    measure(f"speakerbox simulate --dim={dim} --dev-vectors={size} --dev-speakers={size * 4700 // 36_572} {work}")
    measure("""awk '{ u[$2] = u[$2] " " $1 } END { for (s in u) print s u[s] }' dev.utt2spk >spk2utt""", cwd=work)
    peer = measure(f"{kaldi('ivector-compute-plda')} ark:spk2utt ark:dev.ark plda", cwd=work)
    for preset in "default", "paper":
        ours = measure(f"plda-train --preset={preset} dev.ark dev.utt2spk plda.h5", 3, work)
        report(f"plda-train --preset={preset}, {size:,} x {dim}", ours, "ivector-compute-plda", peer)
    measure("whiten --train=dev.ark dev.ark white.npy", cwd=work)
    peer = python(NAFFPROP, work)
    for preset, repeats in ("default", 2), ("paper", 1):
        ours = measure(f"speakerbox plda-self-train --preset={preset} dev.ark plda.h5", repeats, work)
        report(f"plda-self-train --preset={preset}, {size:,} x {dim}", ours, "one naffprop clustering", peer)


def large(work, folder):
    corpus = Corpus.read(folder)
    vectors, speakers, size = corpus.folder / "dev.ark", len(np.unique(corpus.dev.speakers)), len(corpus.dev.x)
    sb.write_vectors(f"{work}/part.ark", [f"v{i}" for i in range(100_000)], corpus.dev.x[:100_000])
    corpus.dev.x = None
    train = "speakerbox", "plda-self-train", "--write-labels=ours"
    report("plda-self-train, the first 100,000", measure([*train, "part.ark", "plda.h5"], 2, work))
    ours, peer = measure([*train, vectors, "plda.h5"], cwd=work), python(FAISS, work, vectors, speakers)
    report(f"plda-self-train --write-labels, {size:,}", ours, f"faiss k-means, {peer.gigabytes:.2f} GB", peer)
    for name in "ours", "peer":
        labels = np.loadtxt(f"{work}/{name}", str, usecols=1)
        print(f"{name}: {len(np.unique(labels))} clusters for {speakers} speakers, ARI {corpus.ari(labels):.4f}")
    print(f"EER {corpus.eer(sb.read_plda(f'{work}/plda.h5')):.3f}%")


def beside(work, vectors, others):
    for command in "plda-self-train", "plda-self-train --preset=paper", "ap-cluster":
        runs = [measure(["speakerbox", *command.split(), name, f"{work}/{command}"], 2) for name in (vectors, others)]
        report(command, runs[0], f"itself on the others, {runs[1].gigabytes:.2f} GB", runs[1])


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (challenge, large, beside)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        jobs[sys.argv[1]](scratch, *sys.argv[2:])
