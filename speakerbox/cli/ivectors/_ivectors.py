"""What the UBM and extractor commands share."""

import logging
import os

import click

from speakerbox.cli.command import flag, options
from speakerbox.cli.parameters import InputTable
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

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
    click.option("--num-gauss", type=positive, default=256, help="Gaussians. With --posteriors, one for each class."),
    click.option("--num-frames", type=positive, default=200_000, help="Frames in the sample that starts the UBM."),
    click.option("--num-iters-init", type=natural, default=4, help="EM iterations on that sample, at full size."),
    seed_option,
)
extractor_init_options = options(
    click.option("--ivector-dim", type=positive, default=100, help="Dimensions of an i-vector."), seed_option
)


def announce_memory(needed: int) -> None:
    """Say what the job will take, and stop now if the machine cannot hold it."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > installed:
        raise InputError(
            f"this needs about {needed / 1e9:.1f} GB of memory, and the machine has {installed / 1e9:.1f} GB; "
            "use a smaller model or fewer threads"
        )
    log.info("needs about %.1f GB of memory", needed / 1e9)
