"""Run the i-vector challenge recipe on labelled vectors of any origin, and print its systems side by side.

Each folder holds dev.ark, eval.ark and an utt2spk for each. An evaluation speaker enrols with its first five vectors
in id order, and every speaker meets all the remaining vectors. A cell is the EER in percent / Pmiss + 100 Pfa.

Usage: python benchmarks/challenge_systems.py FOLDER...
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from harness import measure

from speakerbox.corpora.challenge import VectorSet
from speakerbox.corpora.challenge_writer import write_challenge
from speakerbox.io.tables import read_vectors
from speakerbox.io.text import read_map

RECIPE = Path(__file__).resolve().parents[1] / "recipes/ivector-challenge/run.sh"


def convert(source, target):
    vectors, owner = {}, {}
    members = {"dev": [], "model": [], "test": []}
    for name in ("dev", "eval"):
        ids, data = read_vectors(source / f"{name}.ark")
        vectors |= zip(ids, data, strict=True)
        owner |= read_map(source / f"{name}.utt2spk")
        seen = Counter()
        for key in ids if name == "dev" else sorted(ids):
            seen[owner[key]] += 1
            members["dev" if name == "dev" else "model" if seen[owner[key]] <= 5 else "test"].append(key)
    # The layout needs durations, and these are unknown, so all are equal.
    sets = {
        n: VectorSet(ids, np.full(len(ids), 10.0), np.stack([vectors[i] for i in ids])) for n, ids in members.items()
    }
    write_challenge(target, sets, {n: [owner[i] for i in ids] for n, ids in members.items()}, progress_share=0)


def run(source):
    """Each system's figures, under a label that is the same for corpora of any size."""
    with tempfile.TemporaryDirectory() as folder:
        convert(source, Path(folder, "corpus"))
        measure([RECIPE, "--corpus", f"{folder}/corpus", "--exp", f"{folder}/exp"])
        lines = Path(folder, "exp/results.md").read_text().splitlines()
    figures, sizes = {}, Counter()
    for cells in ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines):
        if len(cells) == 6 and cells[2] == "" and cells[3][:1].isdigit():
            name, label = cells[0], cells[1]
            if label == "Estimate by clustering":
                method = name.rpartition("-")[0]
                sizes[method] += 1
                label = f"{method}, {('few', 'some', 'many')[sizes[method] - 1]} classes"
            elif not label.startswith(("W", "Neural")) or name == "baseline":
                label = name
            figures.setdefault(name, (label, f"{cells[4]} / {float(cells[3]):.3f}"))
    return dict(figures.values())


if __name__ == "__main__":
    sources = [Path(name) for name in sys.argv[1:]] or sys.exit(__doc__)
    table = defaultdict(dict)
    for source in sources:
        for system, cell in run(source).items():
            table[system][source] = cell
    print(f"| System | {' | '.join(source.name for source in sources)} |\n|---|{'--:|' * len(sources)}")
    for system, cells in table.items():
        print(f"| {system} | {' | '.join(cells.get(source, '') for source in sources)} |")
