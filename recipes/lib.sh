# shellcheck shell=bash
# What every recipe and step shares. docs/recipes.md explains these functions, under "Writing a recipe".
# shellcheck disable=SC2034,SC2154

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 404)); then
  echo "${0##*/}: error: the recipes need bash 4.4 or later" >&2
  exit 1
fi
set -euo pipefail
shopt -s inherit_errexit
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT # A script that is told to stop passes that on.

_root=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
declare root=$_root steps=$_root/recipes/steps args=() cores=1
JOB=__job_number__
[[ -n ${SPEAKERBOX_NO_VENV:-} || ! -e $root/.venv/.installed ]] || export PATH=$root/.venv/bin:$PATH

# Every line of this form, here and in recipe.sh, is an option.
cmd="speakerbox launch" # The launcher: 'speakerbox launch --slurm', or Kaldi's run.pl, queue.pl or slurm.pl.
nj=1                    # Jobs for each heavy step. On one machine, one job uses every core.
_sources=(--library="${BASH_SOURCE[0]}")

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "error: $*"
  exit 1
}

# Take over the variables that a command prints.
_evaluate() {
  local _code
  _code=$(speakerbox "$@") || exit
  eval "$_code"
}

parse_options() {
  command -v speakerbox >/dev/null || die "speakerbox is not on PATH. Start recipes with 'speakerbox run' or ./run.sh."
  cmd=${SPEAKERBOX_CMD:-$cmd} nj=${SPEAKERBOX_NJ:-$nj} _help=
  _evaluate recipe-options "${_sources[@]}" -- "$0" "$@"
  if [[ -n $_help ]]; then echo "$_help" && exit; fi
  [[ -n $cmd ]] || die "--cmd is empty"
  export SPEAKERBOX_CMD=$cmd SPEAKERBOX_NJ=$nj
  if ((nj > 1)) && [[ $cmd != "speakerbox launch" ]]; then spread=true; else spread=false; fi
}

usage() {
  (parse_options --help) >&2
  exit 2
}

# unused REASON NAME...: refuse these options on the command line, as in `unused "with --ivectors" num_gauss`.
unused() {
  local name
  for name in "${@:2}"; do
    [[ " ${_typed[*]} " != *" $name "* ]] || die "--${name//_/-} does nothing $1"
  done
}

# launch [--jobs N] [--mem SIZE] [--always] LOG COMMAND...
launch() { speakerbox recipe-launch --cmd="$cmd" --nj="$nj" "$@"; }

# score [--whole] COMMAND... TRIALS SCORES
score() { speakerbox recipe-score --cmd="$cmd" --nj="$nj" "$@"; }

# if outdated LOG WORD...; then COMMANDS; up_to_date; fi
outdated() {
  local answer=true
  _work=("$@")
  [[ ! -e $1.done ]] || answer=$(speakerbox recipe-stamp -- "$@") || exit
  $answer
}

up_to_date() { speakerbox recipe-stamp --write -- "${_work[@]}"; }

# merge OUT PART: join the parts that $JOB stands for. OUT appears whole or not at all.
merge() {
  local job
  for ((job = 1; job <= nj; job++)); do
    cat -- "${2//$JOB/$job}"
    [[ $2 == *$JOB* ]] || break
  done >"$1.part"
  if cmp -s -- "$1.part" "$1"; then rm -- "$1.part"; else mv -- "$1.part" "$1"; fi
}
