"""Loading and copying tables beside kaldiio and Kaldi, as whole processes.

python benchmarks/tables.py [VECTORS]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import kaldi, measure, report

from speakerbox.io.tables.access import table_writer, write_vectors

OURS = "from speakerbox.io.tables.access import read_matrices, read_vectors; "
PEER = "import numpy; from kaldiio import ReadHelper; "


def make_tables(folder, count):
    rng = np.random.default_rng(0)
    ids = [f"speaker{i % 977}-{'x' * (i % 23)}{i}" for i in range(count)]
    x = rng.standard_normal((count, 600), np.float32)
    write_vectors(f"ark,scp:{folder}/x.ark,{folder}/x.scp", ids, x)
    write_vectors(folder / "x.h5", ids, x)
    write_vectors(f"ark,t:{folder}/text.ark", ids, x)
    with table_writer(folder / "feats.ark", compress=True) as writer:
        for key in ids:
            writer.write(key, rng.standard_normal((rng.integers(50, 250), 30), np.float32))


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:  # the measured processes' peak memory starts from ours
            pool.submit(make_tables, Path(folder), count).result()

        def python(code, repeats=3):
            return measure([sys.executable, "-c", code], repeats, folder)

        for spec in ("ark:x.ark", "scp:x.scp"):
            peer = python(f"{PEER}numpy.stack([x for _, x in ReadHelper('{spec}')])")
            report(f"load {spec}", python(f"{OURS}read_vectors('{spec}')"), "kaldiio", peer)
        report("load h5:x.h5", python(f"{OURS}read_vectors('x.h5')"))
        peer = measure(f"{kaldi('copy-vector')} ark:text.ark ark:/dev/null", 1, folder)
        report("load ark:text.ark", python(f"{OURS}read_vectors('text.ark')"), "Kaldi copy-vector", peer)
        peer = python(f"{PEER}sum(1 for _ in ReadHelper('ark:feats.ark'))")
        report("read compressed features", python(f"{OURS}sum(1 for _ in read_matrices('feats.ark'))"), "kaldiio", peer)
        for tables in ("ark:x.ark ark:out.ark", "ark:text.ark ark:out.ark"):
            peer = measure(f"{kaldi('copy-vector')} {tables}", 1, folder)
            report(f"copy-vector {tables}", measure(f"speakerbox copy-vector {tables}", 2, folder), "Kaldi", peer)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 36_572)
