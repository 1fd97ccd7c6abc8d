from typing import Any

import click

from speakerbox.cli.command import command, job_option, unused
from speakerbox.cli.features import _features as shared
from speakerbox.cli.parameters import DataFolder, InputFile, InputTable, OutputTable


@command(example="speakerbox compute-feats --config=conf/mfcc-16k.conf --delta-order=1 data/dev feats.ark")
@click.option("--vad", type=click.Choice(["energy", "phones", "none"]), help="[default: phones if --labels, or energy]")
@click.option(
    "--labels", type=InputTable("labels"), metavar="LABELS", help="Phone labels, as phones-to-vad reads them."
)
@shared.non_speech_option
@click.option("--norm", type=click.Choice(["warp", "cmn", "none"]), default="warp", help="Warping or a sliding mean.")
@click.option(
    "--posteriors",
    type=InputTable("posteriors"),
    metavar="POSTERIORS",
    help="Phone-state posteriors: matrices, htk:LIST or htk:FOLDER.",
)
@click.option("--tandem", type=InputFile("tandem"), help="Append tandem features of the posteriors, with this PCA.")
@click.option(
    "--write-posteriors", type=OutputTable("posteriors"), help="Write the posteriors of the frames that are kept."
)
@shared.warp_option
@shared.cmn_options
@shared.delta_options
@shared.vad_options
@shared.mfcc_options
@shared.audio_options
@job_option
@click.argument("data", type=DataFolder())
@click.argument("feats_out", type=OutputTable("features"))
def main(data: str, feats_out: str, vad: str | None, norm: str, labels: str | None, **settings: Any) -> None:
    """Go from audio to features for the UBM in one pass.

    Computes MFCCs and their derivatives, normalises them, keeps the speech frames, and may append tandem features.
    DATA is a Kaldi data folder or a wav.scp.
    """
    from speakerbox.features.mfcc import MfccOptions
    from speakerbox.features.normalise import CmnOptions, DeltaOptions
    from speakerbox.features.pipeline import FeatureOptions
    from speakerbox.features.vad import VadOptions
    from speakerbox.workflows.features import compute_features

    vad = vad or ("phones" if labels else "energy")
    if (vad == "phones") != bool(labels):
        raise click.UsageError("--vad=phones and --labels go together")
    unused(f"with --vad={vad}", *shared.names(VadOptions) * (vad != "energy"), *["non-speech"] * (vad != "phones"))
    unused(f"with --norm={norm}", *shared.names(CmnOptions) * (norm != "cmn"), *["warp-window"] * (norm != "warp"))
    options = FeatureOptions(
        shared.pick(MfccOptions, settings),
        shared.pick(VadOptions, settings) if vad == "energy" else None,
        shared.pick(DeltaOptions, settings),
        norm,
        shared.pick(CmnOptions, settings),
        settings["warp_window"],
    )
    compute_features(
        shared.recordings(data, settings),
        feats_out,
        options,
        labels=labels,
        non_speech=settings["non_speech"],
        posteriors=settings["posteriors"],
        tandem=settings["tandem"],
        posteriors_out=settings["write_posteriors"],
    )
