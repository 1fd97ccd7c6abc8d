import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.ivectors._ivectors import announce_memory, feature_options
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile, OutputTable
from speakerbox.runtime.jobs import Job


@command(
    example="extract-ivectors --write-utt2dur=utt2dur extractor.h5 scp:feats.scp ark,scp:ivectors.ark,ivectors.scp"
)
@click.option("--write-utt2dur", type=OutputFile("utt2dur"), help="Also write each utterance's seconds of speech.")
@click.option(
    "--frame-shift", type=click.FloatRange(0, 1e6, min_open=True), default=10.0, help="In ms, for --write-utt2dur."
)
@feature_options
@job_option
@click.argument("extractor", type=InputFile("ivector-extractor"))
@click.argument("features", type=InputTable("features"))
@click.argument("vectors_out", type=OutputTable("vectors"))
def main(
    extractor: str,
    features: str,
    vectors_out: str,
    write_utt2dur: str | None,
    frame_shift: float,
    posteriors: str | None,
    skip_bad: bool,
    job: Job,
) -> None:
    """Write one i-vector for each utterance of FEATURES, which should hold speech frames only.

    The i-vectors are raw: a back-end model carries its own centring and length normalisation.
    """
    from speakerbox.io.lists.text import write_rows
    from speakerbox.io.models.ivector_models import read_extractor
    from speakerbox.io.tables.access import table_writer
    from speakerbox.io.tables.utterance_frames import UtteranceFrames
    from speakerbox.ivectors.baum_welch import collect_statistics
    from speakerbox.ivectors.extractor import extract, memory_needed

    model = read_extractor(extractor)
    announce_memory(memory_needed(model.ubm, model.rank, training=False))
    utterances = UtteranceFrames(features, posteriors, skip_bad, model.ubm, job)
    with table_writer(vectors_out) as writer:
        for key, ivector in extract(model, collect_statistics(model.ubm, utterances)):
            writer.write(key, ivector)
        if write_utt2dur:
            write_rows(write_utt2dur, ((key, f"{n * frame_shift / 1000:.8g}") for key, n in utterances.lengths.items()))
    utterances.log_tally()
