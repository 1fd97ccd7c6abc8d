"""results.md of the ivector-challenge recipe. The figures written here are the papers' own, on NIST's data."""

import re
from collections.abc import Iterator
from pathlib import Path

from speakerbox.workflows.recipes.markdown import code

# Each table's title and note, and its rows: the recipe's label for a system, and the published minDCF.
OFFICIAL_TABLES = [
    (
        "Penagarikano et al., Table 1: eigenvector ranges",
        "minDCF is the least Pmiss + 100 Pfa. Published figures are for the progress subset unless marked.",
        {"W1:600": "0.386", "W1:500": "0.384", "W1:400": "0.379", "W1:300": "0.376", "W1:200": "0.390"}
        | {"W101:500": "0.499", "W201:400": "0.710", "W201:600": "0.630", "W401:600": "0.847"},
    ),
    (
        "Penagarikano et al., Table 2: logistic regression",
        "The paper does not give its regulariser's scale. Ours is scikit-learn's 1/C, and the first row has none.",
        {"W1:300 + LR": "0.326", "W1:300 + LR, 0.01": "0.330", "W1:300 + LR, 0.1": "0.334", "W1:300 + LR, 1": "0.343"},
    ),
    (
        "Penagarikano et al., Table 3: fusion",
        "The fusions are plain sums of the logistic regressions' scores.",
        {"W1:600": "0.386", "W1:300": "0.376"}
        | {f"W1:{size} + LR": "0.326" * (size == 300) for size in range(600, 0, -100)}
        | {"W1:600 + LR and W1:300 + LR": "better than either", "Fusion": "0.302; evaluation 0.294"},
    ),
    (
        "Penagarikano et al., sections 3.4 and 3.5: networks and LDA",
        "The paper gives no figures. A name ends in its number of neighbours or classes. "
        "Only lda-supervised uses labels.",
        {"W1:600": "0.386", "Neural network": "no gain", "Direct estimate": "a small gain"}
        | {"Estimate by clustering": "no gain", "lda-supervised": ""},
    ),
    (
        "PLDA on the official trials",
        "Neither paper reports these. Only the supervised system uses labels.",
        {"paper-round1": "", "default": "", "supervised": ""},
    ),
]
HEADER = """\
| System | In the paper | Progress minDCF | Evaluation minDCF | Evaluation EER (%) | *Published minDCF* |
|---|---|--:|--:|--:|--:|"""


def paragraphs(exp: Path, corpus: str | None, max_iter: int) -> Iterator[str]:
    """The report, from what the recipe's stages left in `exp`."""
    size = dict(line.split() for line in (exp / "data/sizes").read_text().splitlines())
    yield "# The i-vector challenge"
    yield (
        f"Measured on the corpus in {code(corpus)}."
        if corpus
        else "**Measured on a simulated stand-in, not on NIST's data.** "
        "The figures check the recipe and do not reproduce the papers'."
    ) + " It has {dev} development, {model} model and {test} test vectors of {dim} dimensions.".format(**size)
    yield (
        "*Columns in italics are what the papers published for NIST's data.* All others were measured by this run. "
        "Submission files are in `submission/`."
    )
    if (exp / "data/key.h5").exists():
        yield "## Official trials"
        yield "Of these, only the supervised system sees the development speakers."
        yield (exp / "stages/9/table.md").read_text().strip()
        yield "![DET curves](official.png)"
        for title, note, published in OFFICIAL_TABLES:
            yield from (f"## {title}", note, "\n".join([HEADER, *_rows(exp, published)]))
    else:
        yield "The corpus has no trial key, so the official trials are scored, in `scores/`, but not measured."
    if (table := exp / "stages/7/table.md").exists():
        yield "## Liu, Yu and Li, Table 3 and Figure 3: single enrolment"
        yield (
            "Every pair of model vectors. Training is on the same vectors, without labels, "
            f"with at most {max_iter} clustering iterations."
        )
        yield _beside(table, "6.52 5.67 5.02 4.60 4.28 4.18")
        yield "![DET curves by round](single-enrolment.png)"
    if (table := exp / "stages/8/table.md").exists():
        yield "## Liu, Yu and Li, Table 4: multiple enrolment"
        yield (
            "Each speaker enrols with all its model vectors but the last. Training is one round on the development set."
        )
        yield _beside(table, "2.68 2.37 2.22 2.07")
        yield "![DET curves by scoring method](multiple-enrolment.png)"


def _rows(exp: Path, published: dict[str, str]) -> Iterator[str]:
    files = sorted(exp.glob("stages/*/*.label"), key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(9), path.stem))
    for label, figure in published.items():
        for path in files:
            if path.read_text().strip() == label:
                rows = map(str.split, path.with_suffix(".figures").read_text().splitlines())
                found = {subset: figures for subset, *figures in rows}
                progress, evaluation = (found.get(subset, ["", ""]) for subset in ("prog", "eval"))
                cells = [path.stem, label * (label != path.stem), progress[0], *evaluation, figure and f"*{figure}*"]
                yield f"| {' | '.join(cells)} |"


def _beside(table: Path, eers: str) -> str:
    """A table of scores-report, with the published EERs as one more column."""
    cells = iter(["*Published EER (%)*", "--:", *(f"*{eer}*" for eer in eers.split())])
    lines = table.read_text().strip().splitlines()
    return "\n".join(f"{line} {next(cells, '')} |" if line.startswith("|") else line for line in lines)
