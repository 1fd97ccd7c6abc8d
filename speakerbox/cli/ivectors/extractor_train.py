import click

from speakerbox.cli.command import command
from speakerbox.cli.ivectors._ivectors import announce_memory, extractor_init_options, feature_options, positive
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile


@command(example="speakerbox extractor-train --ivector-dim=500 ubm.h5 scp:feats.scp extractor.h5")
@extractor_init_options
@click.option("--num-iters", type=positive, default=5, help="EM iterations.")
@feature_options
@click.argument("ubm", type=InputFile("ubm"))
@click.argument("features", type=InputTable("features"))
@click.argument("extractor_out", type=OutputFile("ivector-extractor"))
def main(
    ubm: str,
    features: str,
    extractor_out: str,
    ivector_dim: int,
    seed: int,
    num_iters: int,
    posteriors: str | None,
    skip_bad: bool,
) -> None:
    """Train an i-vector extractor in one process, by EM with minimum divergence.

    FEATURES are read once, and their statistics are kept in a temporary file beside EXTRACTOR_OUT. If training is
    interrupted, the same command continues from the last finished iteration.
    """
    from speakerbox.io.models.ivector_models import fingerprint, read_ubm, train_resumably
    from speakerbox.io.spool import spooled
    from speakerbox.io.tables.utterance_frames import UtteranceFrames
    from speakerbox.ivectors import extractor
    from speakerbox.ivectors.baum_welch import Statistics, collect_statistics

    gmm = read_ubm(ubm)
    extractor.check_rank(gmm, ivector_dim)
    announce_memory(extractor.memory_needed(gmm, ivector_dim, training=True))
    utterances = UtteranceFrames(features, posteriors, skip_bad, gmm)
    records = ((batch.counts, batch.first) for batch in collect_statistics(gmm, utterances))
    with spooled(records, Statistics, beside=extractor_out) as batches:

        def start() -> extractor.Extractor:
            return extractor.random_extractor(gmm, ivector_dim, seed)

        def step(model: extractor.Extractor, iteration: int) -> extractor.Extractor:
            stats = extractor.accumulate(model, batches)
            extractor.log_step(model, stats, f"iteration {iteration}: ")
            return extractor.update(model, stats)

        setup = str((batches.checksum, fingerprint(gmm), ivector_dim, seed))
        train_resumably(extractor_out, extractor.Extractor, setup, start, step, num_iters)
    utterances.log_tally()
