"""recipes/lib.sh and recipe.sh, driven by small scripts, and the set-up in run.sh."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from recipe_helpers import AWKWARD, ROOT, is_running, needs_slurm, run_sh, shell, start_sleeper, wait_for


def script(folder, body, library="lib.sh"):
    path = folder / "step.sh"
    path.write_text(f"#!/usr/bin/env bash\n# What it does.\n\n. {shlex.quote(str(ROOT / 'recipes' / library))}\n{body}")
    path.chmod(0o755)
    return path


OPTIONS = """
num_iters=5 # Iterations.
fast=false
name=
parse_options "$@"
if $fast; then unused "with --fast" num_iters; fi
echo "$num_iters|$fast|$name|$nj|${args[*]}"
"""


@pytest.mark.parametrize(
    ("args", "printed"),
    [
        ([], "5|false||1|"),
        (["--num-iters", "08", "--name=a=b $(x)", "--nj", "3", "in", "--out"], "8|false|a=b $(x)|3|in --out"),
        (["--fast", "in"], "5|true||1|in"),
        (["--fast", "False", "--name", "", "--Num_Iters=2", "in"], "2|false||1|in"),
    ],
)
def test_options(tmp_path, args, printed):
    assert shell(script(tmp_path, OPTIONS), *args).stdout == printed + "\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--root=/"], "No such option"),
        (["--num-iters", "many"], "not a valid integer"),
        (["--num-iters"], "requires an argument"),
        (["--fast=maybe"], "not a valid boolean"),
        (["--nj", "0"], "not in the range"),
        (["--fast", "--num-iters=5"], "--num-iters does nothing with --fast"),
        (["--cmd", ""], "--cmd is empty"),
        (["--config", "absent"], "cannot read"),
    ],
)
def test_bad_options(tmp_path, args, message):
    assert message in shell(script(tmp_path, OPTIONS), *args, ok=False).stderr


def test_option_files_as_people_save_them_and_the_command_line_wins(tmp_path):
    conf = tmp_path / "x.conf"
    conf.write_bytes(b'\xef\xbb\xbf--nj=9\r\n# title\r  --num-iters = 7  # why\r\n--name "a b#1"\r\n--fast')
    assert shell(script(tmp_path, OPTIONS), "--nj=2", "--config", conf).stdout == "7|true|a b#1|2|\n"
    conf.write_text("--fast\nnum_iters: 3\n")
    assert "x.conf:2: expected --name=value" in shell(script(tmp_path, OPTIONS), "--config", conf, ok=False).stderr


def test_help_lists_the_options(tmp_path):
    text = shell(script(tmp_path, OPTIONS), "--help").stdout
    assert text.startswith("What it does.")
    assert "--num-iters N Iterations. [default: 5" in " ".join(text.split())


def kaldi_launcher(name, *marks):
    path = Path(os.environ.get("KALDI_ROOT", ""), "egs/wsj/s5/utils/parallel", name)
    skip = pytest.mark.skipif(not path.is_file(), reason="no Kaldi checkout: set KALDI_ROOT")
    return pytest.param(f"perl {shlex.quote(str(path))}", "JOB", marks=[skip, *marks], id=name)


# Stands in for Grid Engine under queue.pl: it runs the script here, with nothing of our environment.
QSUB = r"""#!/bin/bash
[[ " $* " =~ \ -t\ ([0-9]+):([0-9]+)\  ]] || true
for task in $(seq "${BASH_REMATCH[1]:-1}" "${BASH_REMATCH[2]:-1}"); do env -i SGE_TASK_ID=$task bash "${@: -1}"; done
echo 'Your job 1 ("a") has been submitted'
"""


@pytest.mark.parametrize(
    ("cmd", "name"),
    [
        ("speakerbox launch", AWKWARD),
        pytest.param("speakerbox launch --slurm", AWKWARD, marks=needs_slurm),
        kaldi_launcher("run.pl"),
        kaldi_launcher("queue.pl"),
        kaldi_launcher("slurm.pl", needs_slurm),
    ],
)
def test_launch_keeps_words_as_they_are_and_has_pipefail(tmp_path, cmd, name):
    (tmp_path / "qsub").write_text(QSUB)
    (tmp_path / "qsub").chmod(0o755)
    step = script(
        tmp_path,
        r"""parse_options "$@"
        launch --jobs "$nj" --mem 2G "${args[0]}/log/a" echo "${args[1]}" "$JOB" \| cat \> "${args[0]}/out.$JOB"
        merge "${args[0]}/all" "${args[0]}/out.$JOB"
        launch "${args[0]}/log/b" false \| cat
        touch "${args[0]}/went on"
        """,
    )
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    shell(step, "--cmd", cmd, "--nj", 2, tmp_path / name, AWKWARD, ok=False, env=path)
    assert (tmp_path / name / "all").read_text() == f"{AWKWARD} 1\n{AWKWARD} 2\n"
    assert not (tmp_path / name / "went on").exists()


def test_a_step_is_redone_when_anything_that_it_rests_on_changes(tmp_path):
    step = script(tmp_path, 'if outdated log "$@"; then echo ran; cp "${2#scp:}" "${3#--out=}"; up_to_date; fi')
    archive, listing, output = tmp_path / "my x.ark", tmp_path / "in.scp", tmp_path / "out"
    archive.write_text("old")
    listing.write_text(f"a {archive}:12\n")

    def ran(setting="rank=1"):
        return shell(step, setting, "scp:in.scp", "--out=out", cwd=tmp_path).stdout == "ran\n"

    assert ran()
    assert not ran()
    listing.write_text(listing.read_text())
    assert not ran()
    changes = [
        lambda: archive.write_text("new"),
        lambda: listing.write_text(f"b {archive}:12\n"),
        lambda: output.write_text("cut sh"),
        output.unlink,
    ]
    for change in changes:
        change()
        assert ran()
    assert ran("rank=2")


@pytest.mark.parametrize(
    ("table", "file"),
    [
        ("ark:gunzip -c 'my x.gz'|cat - |", "my x.gz"),
        ("ark,s,cs:copy-vector scp:x.scp ark:- |", "x.ark"),
        ("--train=ark:cat 'dev.ark' e*.ark|", "eval.ark"),
        ("htk:a,b", "a,b/x.htk"),
        ("scp:wav.scp", "my x.flac"),
        ("npy:x.npy,names", "x.npy"),
        ("npy:x.npy,names", "names"),
        ("x.npy", "x.ids"),
        ("npy:a,b/x.npy", "a,b/x.npy"),
        ("ark,scp:a,b/x.ark,a,b/x.scp", "a,b/x.ark"),
    ],
)
def test_a_step_sees_the_files_behind_any_table(tmp_path, table, file):
    step = script(tmp_path, 'if outdated log "$1"; then echo ran; up_to_date; fi')
    (tmp_path / "a,b").mkdir()
    (tmp_path / "x.scp").write_text("a x.ark:2\n")
    (tmp_path / "wav.scp").write_text("a flac -dc 'my x.flac' |\n")
    runs = []
    for content in ("old", None, "newer"):
        if content:
            (tmp_path / file).write_text(content)
        runs.append(bool(shell(step, table, cwd=tmp_path).stdout))
    assert runs == [True, False, True]


def test_job_numbers_reach_paths_that_the_locale_cannot_print(tmp_path):
    """Kaldi's path.sh sets LC_ALL=C."""
    shell(script(tmp_path, 'launch --jobs 1 log/a touch "$1.$JOB.é"'), "café's", cwd=tmp_path, env={"LC_ALL": "C"})
    assert (tmp_path / "café's.1.é").exists()


def test_one_command_takes_the_files_of_all_jobs_by_name(tmp_path):
    """A folder's listing can lag on a network file system, and a missing part must be an error."""
    step = script(tmp_path, 'nj=2; launch log/a echo first "--part=$JOB.h5" last')
    shell(step, cwd=tmp_path)
    assert "\nfirst --part=1.h5 --part=2.h5 last\n" in (tmp_path / "log/a.log").read_text()


def test_a_failed_job_shows_its_log_and_a_finished_one_its_warnings(tmp_path):
    step = script(tmp_path, "launch log/a echo 'x2: warning: odd'; launch log/b sh -c 'echo why; exit 3'")
    expected = "x2: warning: odd\nrecipe-launch: error: job 1 failed with status 3. Its log is log/b.log\n  why\n"
    assert shell(step, cwd=tmp_path, ok=False).stderr == expected


@pytest.mark.parametrize("jobs", [1, 2])
def test_stopping_a_script_stops_the_jobs_of_its_steps(tmp_path, jobs):
    job = "sh -c 'test $0 = 2 || { echo $$ >pid.part; mv pid.part pid; exec sleep 300; }' $JOB"
    step = script(tmp_path, f'if (($#)); then launch --jobs {jobs} log/x {job}; else "$0" inner; fi; echo unreachable')
    process, pid = start_sleeper(tmp_path, step)
    process.terminate()
    process.communicate(timeout=60)
    wait_for(lambda: not is_running(pid))


STAGES = """
size=1
fail=false
parse_options "$@"
begin
if stage 0 First input "size=$size"; then launch "$exp/a" cp input "$exp/a"; fi
if stage 1 Second; then launch "$exp/b" cp "$exp/a" hidden "$exp/scores"; ! $fail || false; fi
if stage --optional 2 Third; then :; fi
if stage 3 Report; then { code 'a`b' && cat "$exp/a"; } >"$exp/results.md"; fi
finish
"""


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "input").write_text("one\n")
    (tmp_path / "hidden").write_text("one\n")
    path = script(tmp_path, STAGES, "recipe.sh")
    return lambda *args, ok=True: shell(path, "--exp", AWKWARD, *args, cwd=tmp_path, ok=ok)


def test_stages_resume_only_after_finished_ones(recipe):
    assert "stage 0 (First) has not finished" in recipe("--stage", 1, ok=False).stderr
    recipe("--fail", ok=False)
    assert "stage 1 (Second) has not finished" in recipe("--stage", 2, ok=False).stderr
    assert recipe("--stage", 1, "--stop-stage", 1).stdout == ""
    assert recipe("--stage", 3).stdout == "`` a`b ``\none\n"


def test_stage_minus_one_runs_them_all(recipe):
    assert recipe("--stage", -1).stderr.count("step.sh: stage ") == 4


def test_stages_never_rest_on_other_data_or_settings(recipe, tmp_path):
    recipe()
    assert "now: size=2" in recipe("--stage", 1, "--size", 2, ok=False).stderr
    (tmp_path / "input").write_text("two\n")
    assert "other data or settings" in recipe("--stage", 3, ok=False).stderr
    recipe("--stop-stage", 0)
    assert not (tmp_path / AWKWARD / "results.md").exists()
    assert "has not finished" in recipe("--stage", 3, ok=False).stderr
    assert recipe("--stage", 1).stdout.endswith("two\n")

    # A stage that did new work outdates the later ones even where its declared inputs are the same.
    (tmp_path / "hidden").write_text("two\n")
    recipe("--stop-stage", 1)
    assert not (tmp_path / AWKWARD / "results.md").exists()


def test_an_experiment_may_have_its_recipe_s_name(recipe, tmp_path):
    recipe("--exp", tmp_path.name)
    recipe("--exp", tmp_path.name, "--stage", 3)


def test_two_runs_do_not_share_an_experiment(recipe, tmp_path):
    recipe("--stop-stage", 0)
    command = ["flock", tmp_path / AWKWARD / "stages/lock", tmp_path / "step.sh", "--exp", tmp_path / AWKWARD]
    assert "another run is using" in shell(*command, ok=False).stderr


def test_run_sh_names_the_recipes():
    assert "sre10" in run_sh("--recipe", "absent", ok=False).stderr
    assert "--stop-stage" in run_sh("--help").stdout


def test_set_up_happens_once_and_survives_interruption(tmp_path):
    """With a stand-in for Python and pip, since a real installation takes a minute."""
    checkout = tmp_path / AWKWARD
    (checkout / "recipes/demo").mkdir(parents=True)
    (checkout / "recipes/demo/run.sh").write_text("#!/bin/bash\n# What it does.\n\nnum_iters=3 # Iterations.\n")
    for name in ("lib.sh", "recipe.sh"):
        shutil.copy(ROOT / "recipes" / name, checkout / "recipes")
    (checkout / "pyproject.toml").write_text("one")
    for name in ("run.sh", ".python-version"):
        shutil.copy(ROOT / name, checkout)
    python = tmp_path / "python"
    python.write_text(
        """#!/bin/bash
        case $2 in
          venv) mkdir -p "$3/bin" && cp "$0" "$3/bin" && cp "$0" "$3/bin/speakerbox" ;;
          demo) echo recipe ;;
          pip) echo "${@: -1}" >>calls && sleep 0.2 && [[ ! -e broken ]] ;;
        esac"""
    )
    python.chmod(0o755)
    env = {"SPEAKERBOX_NO_VENV": "", "SPEAKERBOX_EXTRAS": "", "PYTHON": str(python)}

    text = shell(checkout / "run.sh", "--help", env=env).stdout
    assert "--num-iters=3" in text and "--stop-stage" in text and not (checkout / ".venv").exists()

    (checkout / "broken").touch()
    assert "could not install" in shell(checkout / "run.sh", env=env, ok=False).stderr
    (checkout / "broken").rename(checkout / ".venv/half-written")
    twins = [subprocess.Popen(checkout / "run.sh", env=os.environ | env, stdout=subprocess.PIPE) for _ in range(2)]
    assert [twin.communicate()[0] for twin in twins] == [b"recipe\n"] * 2
    assert not (checkout / ".venv/half-written").exists()
    shell(checkout / "run.sh", env=env | {"SPEAKERBOX_EXTRAS": "phones,dev"})
    shell(checkout / "run.sh", env=env)
    (checkout / "pyproject.toml").write_text("two")
    shell(checkout / "run.sh", env=env)
    assert (checkout / "calls").read_text().split() == [".", ".", ".[phones,dev]", "."]

    # A .venv of a Python that is too old is made afresh.
    (checkout / ".venv/bin/python").write_text("#!/bin/bash\n[[ $1 != -c ]]")
    (checkout / "pyproject.toml").write_text("three")
    shell(checkout / "run.sh", env=env)
    assert (checkout / ".venv/bin/python").read_text() == python.read_text()

    # The user's own .venv outlives a failed installation.
    (checkout / ".venv/.made-in").rename(checkout / "broken")
    for _ in range(2):
        shell(checkout / "run.sh", env=env | {"SPEAKERBOX_EXTRAS": "bench"}, ok=False)
    assert not (checkout / ".venv/.made-in").exists()
