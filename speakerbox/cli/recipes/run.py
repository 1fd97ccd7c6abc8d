import os
import shutil
import signal
import sys
import sysconfig

import click

from speakerbox.cli.recipes._plumbing import plumbing, shipped, words_argument
from speakerbox.runtime.errors import InputError


@plumbing(
    example="""
    speakerbox run own --corpus my-audio
    speakerbox run demo --help
    """
)
@click.argument("name")
@words_argument("[OPTION]...", required=False)
def main(name: str, words: tuple[str, ...]) -> None:
    """Run a recipe, from data to a model and a report.

    NAME is own, for your audio or embeddings, or demo, speechocean, ivector-challenge or sre10.
    `speakerbox run NAME --help` lists its options.
    """
    recipes = {path.parent.name: path for path in sorted(shipped().glob("recipes/*/run.sh"))}
    if name not in recipes:
        raise InputError(f"there is no recipe '{name}'. Choose from: {', '.join(recipes)}")
    # The recipe must call this very speakerbox, even from an environment that is not activated.
    program = shutil.which(sys.argv[0]) if os.path.basename(sys.argv[0]) == "speakerbox" else None
    folder = os.path.dirname(os.path.abspath(program)) if program else sysconfig.get_path("scripts")
    if shutil.which("speakerbox") != os.path.join(folder, "speakerbox"):
        os.environ["PATH"] = os.pathsep.join([folder, *os.get_exec_path()])
    os.environ["SPEAKERBOX_NO_VENV"] = "1"
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the recipe must not inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execvp("bash", ["bash", str(recipes[name]), *words])
