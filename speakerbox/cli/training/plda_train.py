import logging
from typing import Any

import click

from speakerbox.cli.command import command, flag
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors

log = logging.getLogger(__name__)


@command(
    example="""
    speakerbox plda-train ark:train.ark utt2spk plda.h5
    speakerbox plda-train --transform=transform.h5 --similarity=similarity.h5 ark:dev.ark clusters plda.h5
    """
)
@_training.plda_options
@click.option(
    "--similarity",
    type=InputFile("similarity"),
    help="The labels are clusters found on this similarity. The default preset then checks and refines them.",
)
@flag("--skip-unlabelled", False, "Leave out the vectors that UTT2SPK lacks, instead of failing.")
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("utt2spk", type=InputFile("utt2spk"))
@click.argument("model_out", type=OutputFile("plda"))
def main(
    vectors: str, utt2spk: str, model_out: str, similarity: str | None, skip_unlabelled: bool, **rest: Any
) -> None:
    """Train PLDA from speaker labels or clusters.

    The model is Gaussian, with a speaker subspace and a full residual covariance. It carries its preprocessing, so
    plda-score takes the same raw kind of vectors.
    """
    training = _training.Training(**rest)
    if not similarity and (training.known or training.utt2dur or training.write_labels):
        raise click.UsageError("--known, --utt2dur and --write-labels are for clusters, and need --similarity")
    if similarity and skip_unlabelled:
        raise click.UsageError("--skip-unlabelled is for true labels, and not for clusters")
    from speakerbox.io.lists.speakers import read_known_speakers, read_speakers
    from speakerbox.io.models.plda import write_plda
    from speakerbox.plda.training import train_plda

    options = training.options()
    ids, raw = load_vectors(vectors)
    labels = read_known_speakers(utt2spk, ids) if skip_unlabelled else read_speakers(utt2spk, ids)
    if labels.min() < 0:
        log.warning("left out %d of the %d vectors, which have no speaker", (labels < 0).sum(), len(ids))
        raw, labels = raw[labels >= 0], labels[labels >= 0]
    preprocessing = _training.load_transform(training.transform, options, raw, labelled=not similarity)
    hints = training.hints(ids)
    if similarity:
        from speakerbox.io.models.similarity import read_similarity_of, write_clusters
        from speakerbox.selftrain.cluster_training import train_on_clusters

        model, labels = train_on_clusters(
            raw, labels, read_similarity_of(similarity, ids), options, preprocessing, hints
        )
        if training.write_labels:
            write_clusters(training.write_labels, ids, labels)
    else:
        model = train_plda(raw, labels, options, preprocessing, hints.adapt)
    write_plda(model_out, model)
