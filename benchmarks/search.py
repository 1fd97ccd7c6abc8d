"""Time plda-search beside faiss's exact search, as whole processes on simulated vectors.

    python benchmarks/search.py [--work DIR]

Both find the 10 best of 100,000 for each of 1,000 queries. faiss takes cosines, so it has no model to apply. It reads
the same archives with kaldiio, and in a second run .npy files.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import measure, report

REPEATS = 5
FAISS = """
import sys, faiss, numpy as np
def load(name):
    if sys.argv[1] == "npy":
        x = np.load(f"{name}.npy")
        return range(len(x)), x
    import kaldiio
    table = dict(kaldiio.load_ark(f"{name}.ark"))
    return list(table), np.stack(list(table.values()))
(gallery, x), (queries, y) = load("gallery"), load("queries")
faiss.normalize_L2(x), faiss.normalize_L2(y)
index = faiss.IndexFlatIP(x.shape[1])
index.add(x)
scores, rows = index.search(y, 10)
with open("peer.txt", "w") as file:
    for query, best, values in zip(queries, rows.tolist(), scores.tolist()):
        file.writelines(f"{query} {gallery[row]} {value:.7g}\\n" for row, value in zip(best, values))
"""
SPLIT = """
from speakerbox import read_vectors, write_vectors
ids, x = read_vectors("eval.ark")
for name, rows in ("gallery", slice(1000, None)), ("queries", slice(1000)):
    for kind in "ark", "npy":
        write_vectors(f"{name}.{kind}", ids[rows], x[rows])
"""


def search(folder, dim):
    if not (folder / "plda.h5").exists():
        folder.mkdir(parents=True, exist_ok=True)
        sizes = "--dev-vectors=10000 --dev-speakers=1000 --eval-vectors=101000 --eval-speakers=50000"
        measure(f"speakerbox simulate --dim={dim} {sizes} .", cwd=folder)
        measure([sys.executable, "-c", SPLIT], cwd=folder)
        measure(f"plda-train --rank={dim} dev.ark dev.utt2spk plda.h5", cwd=folder)
    for kind in "ark", "npy":
        ours = measure(f"speakerbox plda-search plda.h5 gallery.{kind} queries.{kind} matches", REPEATS, folder)
        peer = measure([sys.executable, "-c", FAISS, kind], REPEATS, folder)
        report(f"plda-search, 1,000 x 100,000 x {dim}, .{kind}", ours, f"faiss, {peer.gigabytes:.2f} GB", peer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, help="keep the simulated vectors here")
    with tempfile.TemporaryDirectory() as scratch:
        for dim in 192, 512:
            search((parser.parse_args().work or Path(scratch)) / str(dim), dim)
