import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, OutputFile


@command(example="speakerbox audio-to-wav --channel=1 call.sph side-b.wav")
@click.option("--channel", type=click.IntRange(0), help="Keep this channel, counted from 0.  [default: all]")
@click.argument("audio", type=InputFile("audio"))
@click.argument("wav", type=OutputFile("audio"), default="-")
def main(channel: int | None, audio: str, wav: str) -> None:
    """Convert SPHERE, FLAC, Opus or other audio to the 16-bit WAV that Kaldi reads.

    The WAV goes to stdout unless named, so that the command can stand in a wav.scp.
    """
    import io

    import soundfile

    from speakerbox.io.audio.recordings import read_channel
    from speakerbox.io.streams import open_output

    recording = read_channel(audio, channel)
    samples = recording.samples.round().clip(-32768, 32767).astype("int16")
    buffer = io.BytesIO()  # the header's sizes need a file that can seek
    soundfile.write(buffer, samples, recording.rate, format="WAV")
    with open_output(wav) as stream:
        stream.write(buffer.getvalue())
