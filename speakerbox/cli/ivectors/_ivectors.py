"""What the UBM and extractor commands share."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from speakerbox.cli.command import flag, options, unused
from speakerbox.cli.parameters import InputTable

if TYPE_CHECKING:
    from speakerbox.ivectors.gmm_init import UbmStart

positive, natural = click.IntRange(1), click.IntRange(0)

feature_options = options(
    click.option(
        "--posteriors",
        type=InputTable("posteriors"),
        help="Align frames by these (frames x classes) matrices, in place of the UBM.",
    ),
    flag("--skip-bad", False, "Leave out utterances that have no frames, with a warning."),
)
subsample_option = click.option("--subsample", type=positive, default=1, help="Use every nth frame of an utterance.")
seed_option = click.option("--seed", type=natural, default=0, help="For the random start.")
ubm_init_options = options(
    click.option("--num-gauss", type=positive, default=256, help="Gaussians in the mixture."),
    click.option("--num-frames", type=positive, default=200_000, help="Frames in the sample that starts the UBM."),
    click.option("--num-iters-init", type=natural, default=4, help="EM iterations on that sample, at full size."),
    seed_option,
)
extractor_init_options = options(
    click.option("--ivector-dim", type=positive, default=100, help="Dimensions of an i-vector."), seed_option
)


def ubm_start(settings: dict[str, Any]) -> UbmStart:
    """Take the `ubm_init_options` out of `settings`."""
    from speakerbox.ivectors.gmm_init import UbmStart

    names = [field.name for field in fields(UbmStart)]
    if settings["posteriors"]:
        unused("with --posteriors, whose classes are the Gaussians", *names, "num-iters")
    return UbmStart(**{name: settings.pop(name) for name in names})
