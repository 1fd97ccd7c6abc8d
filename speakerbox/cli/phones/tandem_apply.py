import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.parameters import InputFile, InputTable, OutputTable
from speakerbox.runtime.jobs import Job


@command(example="speakerbox tandem-apply tandem.h5 htk:posteriors/ ark:tandem.ark")
@job_option
@click.argument("tandem", type=InputFile("tandem"))
@click.argument("posteriors", type=InputTable("posteriors"))
@click.argument("feats_out", type=OutputTable("features"))
def main(tandem: str, posteriors: str, feats_out: str, job: Job) -> None:
    """Turn phone-state posteriors into tandem features.

    POSTERIORS is a table of matrices, htk:FOLDER (of ID.htk files) or htk:LIST (an id and a file on each line).
    """
    from speakerbox.features.tandem import as_probabilities
    from speakerbox.io.tables.posteriors import read_posteriors, read_tandem
    from speakerbox.workflows.utterances import each_utterance, write_table

    pca = read_tandem(tandem)
    write_table(
        feats_out, each_utterance(lambda _, p: pca.apply(as_probabilities(p)), read_posteriors(posteriors, job), job)
    )
