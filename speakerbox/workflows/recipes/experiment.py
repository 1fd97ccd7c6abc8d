"""An experiment's stages and systems. `stages/N/stage.json` says what stage N ran on, and how its systems score."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from speakerbox.runtime.errors import InputError
from speakerbox.workflows.recipes.stamps import Stamp, fingerprint, read_note, write_note
from speakerbox.workflows.recipes.steps import Launcher, log_of

HERE = "<exp>"  # stands for the experiment's folder, so that the notes stay right in a copy of it


class Experiment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def enter(self, number: int, inputs: Sequence[str], settings: Mapping[str, str]) -> None:
        """Start a stage. With other inputs than last time, what it and later stages made no longer counts."""
        state = self._state(inputs)
        if self._read(number).get("inputs") != state:
            self.forget(number)
        self._update(number, inputs=state, settings=settings, finished=False)

    def close(self, number: int) -> None:
        self._update(number, finished=True)

    def pass_over(self, number: int, title: str, inputs: Sequence[str], optional: bool) -> None:
        """Refuse to build on a stage that is unfinished, or that had other inputs."""
        note = self._read(number)
        if not note.get("finished"):
            if not optional:
                raise InputError(
                    f"stage {number} ({title}) has not finished in {self.folder}. Start from it with --stage {number}."
                )
        elif (was := note["inputs"]) != (now := self._state(inputs)):
            changes = [f"\n  was: {line}" for line in was if line not in now]
            changes += [f"\n  now: {line}" for line in now if line not in was]
            raise InputError(
                f"stage {number} ({title}) ran on other data or settings. "
                f"Give the same options, or --stage {number}.{''.join(changes)}"
            )

    def forget(self, first: int) -> None:
        """Forget stage `first` and those after it, with their scores and results."""
        for number in reversed([number for number in self._stages() if number >= first]):
            for path in [*map(self.scores, self._read(number).get("systems", ())), *self.folder.glob("results.md")]:
                path.unlink(missing_ok=True)
            (self.folder / "det.png").unlink(missing_ok=True)
            for folder in (self.folder / "rescored", self._folder(number)):
                shutil.rmtree(folder, ignore_errors=True)

    def scores(self, system: str) -> Path:
        return self.folder / "scores" / f"{system}.txt"

    def systems(self, before: int | None = None) -> dict[str, dict]:
        """How each system scores, in the order in which they were made."""
        stages = [number for number in self._stages() if before is None or number < before]
        return {name: how for number in stages for name, how in self._read(number).get("systems", {}).items()}

    def add_system(self, number: int, words: Sequence[str], whole: bool) -> None:
        """Keep a command that ends in `<trials> <scores>`, or one that fuses other systems' scores, for `rescore`."""
        is_fusion = Path(words[-2]).parent == self.folder / "scores"
        command = words[:-1] if is_fusion else words[:-2]
        how = {
            "command": self._portable(command),
            "whole": whole,
            "inputs": None if is_fusion else self._state(command),
        }
        self._update(number, systems=self._read(number).get("systems", {}) | {Path(words[-1]).stem: how})

    def check_finished(self, given: Mapping[str, str]) -> None:
        """Refuse to rescore with half an experiment, or with one that did not have the `given` settings."""
        if not (self.folder / "results.md").exists() or not self._stages():
            raise InputError(f"--trials needs a finished experiment, and {self.folder} has no results.md")
        for number in self._stages():
            if not self._read(number).get("finished"):
                raise InputError(f"--trials needs a finished experiment, and stage {number} of {self.folder} is not")
        ran_with = self._read(self._stages()[-1])["settings"]
        for name, value in given.items():
            if ran_with.get(name) != value:
                raise InputError(
                    f"--trials scores with {self.folder} as it ran, and its --{name.replace('_', '-')} was "
                    f"'{ran_with.get(name, '')}', not '{value}'"
                )

    def rescore(self, trials: str, launcher: Launcher) -> None:
        """Score another list with every system, and print the error rates if it has labels."""
        if not (systems := self.systems()):
            raise InputError(f"{self.folder} has no trained system")
        folder, commands = self._folder_for(trials), {}
        for name, how in systems.items():
            if how["inputs"] is None:
                commands[name] = [word.replace(f"{HERE}/scores", str(folder)) for word in how["command"]]
                continue
            command = [word.replace(HERE, str(self.folder)) for word in how["command"]]
            if self._state(command) != how["inputs"]:
                raise InputError(
                    f"--trials: the vectors or the model of {name} have changed or moved since it ran. "
                    "Run the recipe again first."
                )
            commands[name] = [*command, trials]
        results, scores = folder / "results.md", {name: str(folder / f"{name}.txt") for name in systems}
        for path in (results, folder / "det.png"):
            path.unlink(missing_ok=True)
        for name, command in commands.items():
            if not (stamp := Stamp(log_of(scores[name]), [*command, scores[name]])).holds():
                print(f"scoring {trials} with {name}", file=sys.stderr)
                launcher.score(stamp.words, systems[name]["whole"])
                stamp.write()
        print(f"the scores are in {folder}", file=sys.stderr)
        report = ["speakerbox", "scores-report", "--llr=false", f"--plot={folder}/det.png", trials, *scores.values()]
        try:
            launcher.run(f"{folder}/log/report", [*report, ">", f"{folder}/log/report.md"])
        except InputError as error:  # a list may have no labels, or targets alone
            return print(f"no error rates: {str(error).splitlines()[-1].strip()}", file=sys.stderr)
        print((folder / "log/report.md").replace(results).read_text(), end="", flush=True)

    def _folder_for(self, trials: str) -> Path:
        """Lists of one name, such as data/*/trials, each get a folder."""
        source, stem, count = os.path.realpath(trials), self.folder / "rescored" / os.path.basename(trials), 1
        folder = stem
        while read_note(folder / "list.json").get("trials", source) != source:
            folder = Path(f"{stem}-{(count := count + 1)}")
        write_note(folder / "list.json", {"trials": source})
        return folder

    def _stages(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("stages/*") if path.name.isdecimal())

    def _folder(self, number: int) -> Path:
        return self.folder / "stages" / str(number)

    def _read(self, number: int) -> dict:
        return read_note(self._folder(number) / "stage.json")

    def _update(self, number: int, **fields: object) -> None:
        write_note(self._folder(number) / "stage.json", self._read(number) | fields)

    def _state(self, words: Sequence[str]) -> list[str]:
        return self._portable(fingerprint(list(words)))

    def _portable(self, lines: Sequence[str]) -> list[str]:
        return [line.replace(f"{self.folder}/", f"{HERE}/") for line in lines]


def open_stage() -> tuple[Experiment, int] | None:
    """The experiment and stage in which this process runs, however deep in a recipe's steps."""
    if folder := os.environ.get("SPEAKERBOX_STAGE"):
        return Experiment(Path(folder).parents[1]), int(Path(folder).name)
    return None


def is_outdated(stamp: Stamp) -> bool:
    """Whether a step must run. If so, what later stages made from its earlier outputs no longer counts."""
    if stamp.holds():
        return False
    stamp.remove()
    if stage := open_stage():
        stage[0].forget(stage[1] + 1)
    return True
