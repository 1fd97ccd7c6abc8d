# shellcheck shell=bash
# What a recipe has besides lib.sh: an experiment with stages. See "Writing a recipe" in docs/recipes.md.
# shellcheck disable=SC2034,SC2154

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
_recipe=$(cd "$(dirname "$0")" && basename "$PWD")
_sources=(--defaults="$root/conf/$_recipe.conf" --library="${BASH_SOURCE[0]}" "${_sources[@]}")
declare systems=()
unset SPEAKERBOX_STAGE

exp=exp/$_recipe # Where the experiment's files go.
stage=0          # The first stage to run.
stop_stage=100   # The last stage to run.
trials=()        # Score this list with a finished experiment, and train nothing. Repeatable.
skip_paper=false # Leave out the rounds of the paper's loop.
rounds=5         # Rounds of the paper's loop.
max_iter=200     # Clustering iterations in each of them.
rank=150         # The greatest speaker rank in each of them.

# Make $exp absolute and lock it. Given --trials, score them and exit.
begin() {
  ((${#args[@]} == 0)) || die "unexpected argument '${args[0]}'. --help lists the options."
  ((stage <= stop_stage)) || die "--stage $stage is after --stop-stage $stop_stage"
  [[ -n $exp ]] || die "--exp is empty"
  ((rounds && max_iter && rank)) || die "--rounds, --max-iter and --rank count from 1. --skip-paper leaves out the loop."
  if $skip_paper; then unused "with --skip-paper" rounds max_iter rank; fi
  if ((${#trials[@]})); then
    unused "with --trials" stage stop_stage
    [[ -f $exp/results.md ]] || die "--trials needs a finished experiment, and $exp has no results.md"
  fi
  mkdir -p -- "$exp/stages" "$exp/scores"
  exp=$(realpath -- "$exp")
  local status=0
  exec 9>"$exp/stages/lock"
  flock --wait 2 --conflict-exit-code 99 9 2>/dev/null || status=$? # other failures: this file system has no locks
  ((status != 99)) || die "another run is using $exp"
  find "$exp" -type f -name '.*.????????????.tmp' -delete # what commands were writing when they were killed
  if ((${#trials[@]})); then
    rescore "${trials[@]}"
    exit
  fi
}

rescore() { speakerbox recipe-rescore --cmd="$cmd" --nj="$nj" --settings="$_typed_settings" -- "$exp" "$@"; }

# stage [--optional] N TITLE [INPUT...]: true if stage N is to run. Sets $stage_dir and $systems.
stage() {
  local optional=false
  if [[ $1 == --optional ]]; then optional=true && shift; fi
  (($1 <= stop_stage)) || return 1
  _evaluate recipe-stage --first="$stage" --optional="$optional" --settings="$_settings" -- "$exp" "$@" "recipe $_recipe"
  (($1 >= stage)) || return 1
  say "stage $1: $2"
  stage_dir=$exp/stages/$1
  export SPEAKERBOX_STAGE=$stage_dir
}

# Close the last stage, and print results.md.
finish() {
  if [[ -z ${SPEAKERBOX_STAGE:-} ]]; then
    say "there is no stage from $stage to $stop_stage"
    return
  fi
  _evaluate recipe-stage -- "$exp"
  unset SPEAKERBOX_STAGE
  if [[ $exp/results.md -nt $exp/stages/lock ]]; then
    cat "$exp/results.md"
    say "the results are in $exp/results.md"
  fi
}

if_exists() { [[ ! -e $1 ]] || echo "$1"; }

# A path as Markdown that shows it as it is.
code() {
  local fence='`'
  while [[ $1 == *$fence* ]]; do fence+='`'; done
  [[ $fence == '`' ]] || set -- " $1 "
  echo "$fence${1//$'\n'/ }$fence"
}
