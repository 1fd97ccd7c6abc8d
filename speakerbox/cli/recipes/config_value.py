import click

from speakerbox.cli import speakerbox
from speakerbox.cli.command import Command
from speakerbox.cli.recipes._plumbing import plumbing


@plumbing(example="speakerbox config-value compute-feats conf/mfcc-8k.conf frame-shift")
@click.argument("command")
@click.argument("config")
@click.argument("option")
def main(command: str, config: str, option: str) -> None:
    """Print the value that a command's options file gives OPTION, if any."""
    reader = speakerbox.get_command(click.get_current_context(), command)
    if not isinstance(reader, Command):
        raise click.BadParameter(f"there is no command '{command}'")
    click.echo(dict(arg.split("=", 1) for arg in reader.read_config(config)).get(f"--{option}", ""))
