from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features import _features as shared
from speakerbox.cli.parameters import DataFolder, InputFile, InputTable, OutputTable
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job

if TYPE_CHECKING:
    from speakerbox.io.audio.datadir import Utterance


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
def main(
    data: str,
    feats_out: str,
    vad: str | None,
    labels: str | None,
    posteriors: str | None,
    tandem: str | None,
    write_posteriors: str | None,
    job: Job,
    **settings: Any,
) -> None:
    """Go from audio to features for the UBM in one pass.

    Computes MFCCs and their derivatives, normalises them, keeps the speech frames, and may append tandem features.
    DATA is a Kaldi data folder or a wav.scp.
    """
    import numpy as np

    from speakerbox.features.mfcc import Mfcc, MfccOptions
    from speakerbox.features.normalise import CmnOptions, DeltaOptions
    from speakerbox.features.pipeline import Pipeline, fit_frames
    from speakerbox.features.tandem import as_probabilities
    from speakerbox.features.vad import VadOptions, energy_vad
    from speakerbox.io.audio.labels import SpeechLabels
    from speakerbox.io.tables.access import table_writer
    from speakerbox.io.tables.posteriors import open_posteriors, read_tandem

    vad = vad or ("phones" if labels else "energy")
    if (vad == "phones") != bool(labels):
        raise InputError("--vad=phones and --labels go together")
    if bool(posteriors) != bool(tandem or write_posteriors):
        raise InputError("--posteriors goes with --tandem, --write-posteriors or both")
    if vad == "energy" and settings["subtract_mean"]:
        raise InputError("--subtract-mean removes the level that --vad=energy needs; use --norm=cmn")
    mfcc, vad_options = Mfcc(shared.pick(MfccOptions, settings)), shared.pick(VadOptions, settings)
    deltas, cmn = shared.pick(DeltaOptions, settings), shared.pick(CmnOptions, settings)
    pipeline = Pipeline(deltas, settings["norm"], cmn, settings["warp_window"])
    pca = read_tandem(tandem) if tandem else None
    audio = shared.AudioInput(data, job, settings)
    ids = {name for utterance in audio.utterances for name in (utterance.key, utterance.recording)}
    phones = SpeechLabels(labels, settings["non_speech"], ids) if labels else None

    def detect(utterance: "Utterance", cepstra: np.ndarray) -> np.ndarray:
        if phones:
            return phones.vad(utterance, len(cepstra), mfcc.shift / mfcc.options.sample_frequency)
        if vad == "energy":
            return energy_vad(cepstra[:, -1 if mfcc.options.htk_compat else 0], vad_options)
        return np.ones(len(cepstra), bool)

    def compute(utterance: "Utterance", samples: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        cepstra = mfcc(samples)
        speech = detect(utterance, cepstra)
        feats = pipeline.apply(cepstra, speech)
        if table is None:
            return feats, None
        kept = fit_frames(as_probabilities(table[utterance.key]), len(cepstra))[speech]
        return np.hstack([feats, pca.apply(kept)]) if pca else feats, kept

    with ExitStack() as stack:
        feats_writer = stack.enter_context(table_writer(feats_out))
        posteriors_writer = stack.enter_context(table_writer(write_posteriors)) if write_posteriors else None
        table = stack.enter_context(open_posteriors(posteriors)) if posteriors else None
        for key, (feats, kept) in audio.map(compute, mfcc.options.sample_frequency):
            feats_writer.write(key, feats)
            if posteriors_writer is not None and kept is not None:
                posteriors_writer.write(key, kept)
