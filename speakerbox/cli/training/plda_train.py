import logging
from typing import Any

import click

from speakerbox.cli.command import command, flag, unused
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors

log = logging.getLogger(__name__)


@command(
    example="""
    speakerbox plda-train ark:train.ark utt2spk plda.h5
    speakerbox plda-train --preset=paper --transform=transform.h5 --similarity=similarity.h5 dev.ark clusters plda.h5
    """
)
@_training.preset_option
@_training.transform_option
@_training.model_options
@click.option("--num-em-iters", type=click.IntRange(1), help="EM iterations.  [default: 2; paper: 10]")
@flag("--skip-unlabelled", False, "Leave out the vectors that UTT2SPK lacks, instead of failing.")
@click.option(
    "--similarity",
    type=InputFile("similarity"),
    help="The labels are clusters found on this similarity. The default preset goes on clustering from them.",
)
@_training.hint_options
@_training.labels_option
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("utt2spk", type=InputFile("utt2spk"))
@click.argument("model_out", type=OutputFile("plda"))
def main(
    vectors: str, utt2spk: str, model_out: str, preset: str, similarity: str | None, skip_unlabelled: bool, **given: Any
) -> None:
    """Train PLDA from speaker labels or clusters.

    The model is Gaussian, with a speaker subspace and a full residual covariance. It carries its preprocessing, so
    plda-score takes the same raw kind of vectors.
    """
    if not similarity and any(given[name] for name in ("known", "utt2dur", "utt2reco", "write_labels")):
        raise click.UsageError("--known, --utt2dur, --utt2reco and --write-labels are for clusters: give --similarity")
    if similarity and skip_unlabelled:
        raise click.UsageError("--skip-unlabelled is for true labels, and not for clusters")
    _training.refuse_for_paper(preset)
    if similarity and preset == "default":
        unused("with clusters under --preset=default", "num-em-iters")
    from speakerbox.io.lists.speakers import read_known_speakers, read_speakers
    from speakerbox.io.models.plda import write_plda
    from speakerbox.io.models.similarity import read_similarity_of
    from speakerbox.plda.training import train_plda
    from speakerbox.selftrain.loop import checked
    from speakerbox.selftrain.settings import Settings
    from speakerbox.workflows.training import read_hints, write_result

    options, transform = _training.plda_options(given, preset), _training.load_transform(given["transform"])
    ids, raw = load_vectors(vectors)
    labels = read_known_speakers(utt2spk, ids) if skip_unlabelled else read_speakers(utt2spk, ids)
    hints = read_hints(ids, given["known"], given["utt2dur"], given["adapt"], given["utt2reco"])
    if similarity:
        read_similarity_of(similarity, ids)  # the clusters must be those of these vectors
        raw, method = checked(raw, settings := Settings(options, hints, transform))
        return write_result(method.train_on_clusters(raw, labels, settings), ids, model_out, given["write_labels"])
    if labels.min() < 0:
        log.warning("left out %d of the %d vectors, which have no speaker", (labels < 0).sum(), len(ids))
        raw, labels = raw[labels >= 0], labels[labels >= 0]
    write_plda(model_out, train_plda(raw, labels, options, transform, hints.adapt))
