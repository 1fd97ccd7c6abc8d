"""Time PLDA training beside Kaldi, and the label-free default beside the paper's loop, on simulated vectors.

python benchmarks/training.py [VECTORS DIM]        default: the i-vector challenge's 36572 600
"""

import sys
import tempfile

from harness import kaldi, measure, report

if __name__ == "__main__":
    size, dim = map(int, sys.argv[1:] or (36_572, 600))
    with tempfile.TemporaryDirectory() as work:
        measure(f"speakerbox simulate --dim={dim} --dev-vectors={size} --dev-speakers={size * 4700 // 36_572} {work}")
        measure("""awk '{ u[$2] = u[$2] " " $1 } END { for (s in u) print s u[s] }' dev.utt2spk >spk2utt""", cwd=work)
        peer = measure(f"{kaldi('ivector-compute-plda')} ark:spk2utt ark:dev.ark plda", cwd=work)
        for preset in "default", "paper":
            ours = measure(f"plda-train --preset={preset} dev.ark dev.utt2spk plda.h5", 5, work)
            report(f"plda-train --preset={preset}, {size:,} x {dim}", ours, "ivector-compute-plda", peer)
        paper = measure("speakerbox plda-self-train --preset=paper dev.ark plda.h5", cwd=work)
        report(f"plda-self-train --preset=paper, {size:,} x {dim}", paper)
        default = measure("speakerbox plda-self-train dev.ark plda.h5", cwd=work)
        report(f"plda-self-train, {size:,} x {dim}", default, "--preset=paper", paper)
