"""results.md of the own recipe: what training found, for someone who has no labels to check it with."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from speakerbox.evaluation.report import escape, markdown_table
from speakerbox.io.lists.scores import read_scores_for
from speakerbox.io.lists.text import read_map
from speakerbox.io.lists.trials import read_key
from speakerbox.io.streams import open_input, open_output
from speakerbox.runtime.errors import InputError
from speakerbox.workflows.evaluation import compare, write_det
from speakerbox.workflows.recipes.markdown import code, write_paragraphs
from speakerbox.workflows.recipes.own_plots import plot_clusters, plot_scores
from speakerbox.workflows.vectors import load_vectors


def write_results(exp: Path, vectors: str, about: str, trials: str | None, scores: Sequence[str]) -> None:
    """Write results.md and its pictures in `exp`, from the training vectors and what `exp/default` says of them."""
    with open_input(exp / "default/report.json") as stream:
        report = json.load(stream)
    ids, x = load_vectors(vectors)
    speakers = read_map(exp / "default/utt2spk")
    confidence = read_map(exp / "default/confidence", ("utterance", "value"))
    kept = np.array([float(confidence[key]) > 0 for key in ids])
    kept |= kept.sum() < 2  # something must be drawn
    with open_output(exp / "clusters.png") as stream:
        plot_clusters(x[kept], np.array([speakers[key] for key in ids])[kept], report["cluster_sizes"], stream)
    report["thresholds"] = {rate: at for rate, at in (report["thresholds"] or {}).items() if at is not None}
    paragraphs = ["# Speakers found without labels", about, *_training(report), *_thresholds(report, exp)]
    if trials:
        paragraphs += _trials(trials, {Path(file).stem: file for file in scores}, report["thresholds"], exp)
    write_paragraphs(str(exp / "results.md"), paragraphs)


def _training(report: dict) -> Iterator[str]:
    sizes, backend = report["cluster_sizes"], {"plda": "PLDA", "cosine": "cosine"}[report["backend"]]
    yield f"The {report['vectors']:,} utterances seem to come from **{report['speakers']:,} speakers**."
    yield f"The model scores by **{backend}**. {escape(report['reason'])}"
    rows = [
        "`default/final.h5` | The model, for `plda-score` and `plda-search`",
        "`default/utt2spk` | Each utterance's cluster, which stands for its speaker, or `junk`",
        "`default/confidence` | How far to trust that label, from 0 to 1",
    ]
    yield "\n".join(f"| {row} |" for row in ["File | Content", "--- | ---", *rows])
    yield "## The clusters"
    yield (
        f"The median cluster has {np.median(sizes):g} utterances and the largest {max(sizes):,}. "
        f"Clusters of one utterance: {sizes.count(1):,}. Utterances left out as junk: {report['junk']:,}."
    )
    yield "![Cluster sizes, and the similarities of some clusters' utterances](clusters.png)"
    yield (
        "On the right, each cluster should be a dark square on the diagonal. "
        "A dark block off the diagonal may be one speaker in two clusters."
    )


def _thresholds(report: dict, exp: Path) -> Iterator[str]:
    yield "## Thresholds"
    if not (thresholds := report["thresholds"]):
        yield "There are too few speakers to estimate any."
        return
    yield "Accept a trial whose score is above the threshold. The rates are estimates, made without labels."
    rows = [[f"{float(rate):.1%}", f"{threshold:.4g}"] for rate, threshold in thresholds.items()]
    yield markdown_table(["Different speakers accepted", "Threshold"], rows, text_columns=0)
    with open_output(exp / "scores.png") as stream:
        plot_scores(report["scores"], thresholds, stream)
    yield "![Scores of pairs within a cluster and across clusters](scores.png)"
    yield (
        "The pairs are from clusters that were held out of training. Clusters are tighter than true speakers, "
        "so expect more misses than the picture suggests."
    )


def _trials(trials: str, systems: dict[str, str], thresholds: dict[str, float], exp: Path) -> Iterator[str]:
    yield "## The trials"
    yield f"The model's scores for {code(trials)} are in `scores/default.txt`."
    try:
        comparison = compare(trials, systems, baseline="cosine", as_llrs=False)
    except InputError as error:  # a list may have no labels, or targets alone
        yield f"There are no error rates: {escape(str(error))}"
        return
    write_det(str(exp / "det.png"), comparison.curves)
    yield from (comparison.as_markdown(), "![DET curves](det.png)")
    if thresholds:
        key = read_key(trials)
        scores = read_scores_for(systems["default"], key)
        others, same = scores[~key.is_target], scores[key.is_target]
        rows = [
            [f"{at:.4g}", f"{np.mean(others > at):.2%}", f"{np.mean(same <= at):.2%}"] for at in thresholds.values()
        ]
        yield "On these trials the thresholds give:"
        yield markdown_table(["Threshold", "Different speakers accepted", "Same speaker missed"], rows, text_columns=0)
