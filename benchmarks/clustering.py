"""Time clustering beside naffprop, scikit-learn and scipy, as whole processes on simulated vectors.

    python benchmarks/clustering.py [--work DIR] [challenge] [rounds] [small] [linkage] [blobs] [tenfold] [million]

The last two take minutes and up to 8 GB, and run only when named. The peers read the same whitened vectors as .npy.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import measure, report

REPEATS = 3
ITERATIONS = "--max-iter=200 --convergence-iter=200"  # both sides run all 200

# Affinity propagation on each vector's 100 nearest neighbours only, which approximates the dense algorithm.
NAFFPROP = """
import naffprop, numpy as np, scipy.sparse
x = np.load("white.npy")
n, k = len(x), 100
index, value = np.empty((n, k), np.int32), np.empty((n, k), np.float32)
for start in range(0, n, 1024):
    s = x[start : start + 1024] @ x.T
    if start == 0:
        median = float(np.median(s[:100]))
    np.fill_diagonal(s[:, start:], -np.inf)
    index[start : start + 1024] = nearest = np.argpartition(s, -k)[:, -k:]
    value[start : start + 1024] = np.take_along_axis(s, nearest, 1)
graph = scipy.sparse.csr_matrix((value.ravel(), index.ravel(), np.arange(n + 1) * k), (n, n))
np.save("peer.npy", naffprop.apcluster(graph, p=median, lam=0.9, maxits=200, convits=200, dtype=np.float32).labels)
"""
SCIKIT_LEARN = """
import numpy as np, sklearn.cluster
x = np.load("white.npy").astype(float)
s = x @ x.T
options = dict(preference=np.median(s[~np.eye(len(s), dtype=bool)]), damping=0.9, max_iter=200, convergence_iter=200)
model = sklearn.cluster.AffinityPropagation(affinity="precomputed", random_state=0, **options)
np.save("peer.npy", model.fit(s).labels_)
"""
SCIPY = """
import sys, numpy as np, scipy.cluster.hierarchy as hierarchy, scipy.spatial.distance as distance
x = np.load("white.npy")
tree = hierarchy.linkage(distance.squareform(1 - x @ x.T, checks=False), "average")
np.save("peer.npy", hierarchy.fcluster(tree, int(sys.argv[1]), "maxclust"))
"""
# Replaces the last vectors with nearly equal ones, as silence or hold music gives.
BLOB = """
import sys, numpy as np, speakerbox
ids, x = speakerbox.read_vectors("dev.ark")
size, rng = int(sys.argv[1]), np.random.default_rng(0)
x[-size:] = x.mean(0) + x.std(0) * (rng.normal(size=x.shape[1]) + 0.01 * rng.normal(size=(size, x.shape[1])))
speakerbox.write_vectors("blob.ark", ids, rng.permutation(x))
"""
AGREEMENT = """
import numpy as np
from speakerbox.evaluation.clusters import grade_clusters
print(f"{grade_clusters(np.loadtxt('utt2spk', str, usecols=1), np.load('peer.npy')).ari:.4f}")
"""


def prepare(work, size, dim):
    folder = work / f"{size}x{dim}"
    if not (folder / "white.ark").exists():
        folder.mkdir(parents=True, exist_ok=True)
        sizes = f"--dim={dim} --dev-vectors={size} --dev-speakers={speakers(size)}"
        measure(f"speakerbox simulate {sizes} . && whiten --train=dev.ark dev.ark white.ark", cwd=folder)
        if size < 100_000:
            measure("speakerbox copy-vector white.ark white.npy", cwd=folder)
    return folder


def speakers(size):
    return size * 4_700 // 36_572


def python(script, folder, *args, repeats=1):
    return measure([sys.executable, "-c", script, *args], repeats, folder)


def compare(title, command, folder, peer_name, script, *args, peer_repeats=REPEATS):
    ours = measure(f"speakerbox {command} white.ark utt2spk", REPEATS, folder)
    peer = python(script, folder, *args, repeats=peer_repeats)
    agreement = python(AGREEMENT, folder).stdout.strip()
    report(title, ours, f"{peer_name}, {peer.gigabytes:.2f} GB, ARI with ours {agreement}", peer)


def challenge(work):
    folder = prepare(work, 36_572, 600)
    compare("ap-cluster, 36,572 x 600", f"ap-cluster {ITERATIONS}", folder, "naffprop", NAFFPROP)
    lowest = measure(f"ap-cluster {ITERATIONS} --preference-quantile=0 white.ark utt2spk", cwd=folder)
    report("the same at the minimum similarity", lowest)
    report("ahc-cluster, 36,572 x 600", measure("speakerbox ahc-cluster --num-speakers=4700 white.ark -", cwd=folder))


def rounds(work):
    folder = prepare(work, 36_572, 600)
    ours = measure("speakerbox plda-self-train --preset=paper dev.ark plda.h5", cwd=folder)
    report("five rounds, 36,572 x 600", ours, "one naffprop run", python(NAFFPROP, folder))


def small(work):
    for size, dim in (2_500, 100), (10_000, 256):
        folder, title = prepare(work, size, dim), f"ap-cluster, {size:,} x {dim}"
        compare(title, f"ap-cluster {ITERATIONS}", folder, "naffprop", NAFFPROP)
        if size < 5_000:
            compare(title, f"ap-cluster {ITERATIONS}", folder, "scikit-learn", SCIKIT_LEARN, peer_repeats=1)


def linkage(work):
    for size, dim in (2_500, 100), (20_000, 600):
        command, title = f"ahc-cluster --num-speakers={speakers(size)}", f"ahc-cluster, {size:,} x {dim}"
        compare(title, command, prepare(work, size, dim), "scipy", SCIPY, speakers(size), peer_repeats=1)


def blobs(work):
    for size, blob in (12_500, 10_000), (30_000, 9_000):
        folder = prepare(work, size, 192)
        python(BLOB, folder, blob)
        for command in "ap-cluster {} utt2spk", "plda-self-train --preset=paper {} plda.h5":
            ours, usual = (
                measure(f"speakerbox {command.format(name)}", cwd=folder) for name in ("blob.ark", "dev.ark")
            )
            title = f"{command.partition(' {')[0]}, {size - blob:,} and a blob of {blob:,}"
            report(title, ours, f"itself on {size:,} ordinary vectors, {usual.gigabytes:.2f} GB", usual)


def large(work, size, dim):
    report(f"ap-cluster, {size:,} x {dim}", measure("ap-cluster white.ark utt2spk", cwd=prepare(work, size, dim)))


JOBS = {
    "challenge": challenge,
    "rounds": rounds,
    "small": small,
    "linkage": linkage,
    "blobs": blobs,
    "tenfold": lambda work: large(work, 365_720, 600),
    "million": lambda work: large(work, 1_000_000, 192),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS)[:5], metavar="JOB")
    parser.add_argument("--work", type=Path, help="keep the simulated vectors here")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown jobs: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch:
        for job in arguments.jobs:
            JOBS[job](arguments.work or Path(scratch))
