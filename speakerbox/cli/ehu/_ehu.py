"""Options that the commands for classifiers and within-speaker covariances share."""

import click

from speakerbox.cli.command import options
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.scoring._scoring import enroll_map_option

training_parameters = options(
    click.option(
        "--transform", type=InputFile("transform"), help="Preprocess with this.  [default: whiten on the impostors]"
    ),
    enroll_map_option,
    click.argument("impostors", type=InputTable("vectors"), metavar="IMPOSTOR-VECTORS"),
    click.argument("enroll", type=InputTable("vectors"), metavar="ENROLL-VECTORS"),
    click.argument("output", type=OutputFile("speaker-models"), metavar="MODELS-OUT"),
)
search_option = click.option(
    "--transform", type=InputFile("transform"), help="Compare the vectors after this transform."
)
class_options = options(
    click.option("--classes", type=click.IntRange(1), required=True, help="The number of classes."),
    click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the k-means++ start."),
)
transform_parameters = options(
    click.option(
        "--utt2spk", type=InputFile("utt2spk"), help="Measure the within-speaker covariance with these labels."
    ),
    click.option(
        "--within",
        type=InputFile("within-covariance"),
        help="Or take it from within-from-gmm or within-from-neighbours.",
    ),
    click.option("--smoothing", type=click.FloatRange(0, 1), default=0.0, help="Share of total covariance mixed in."),
    click.argument("vectors", type=InputTable("vectors")),
    click.argument("output", type=OutputFile("transform"), metavar="TRANSFORM-OUT"),
)
