# shellcheck shell=bash
# What a recipe has besides lib.sh: stages, scored systems, and the back end that all recipes share. A recipe reads:
#
#   . "$(dirname "$0")/../recipe.sh"
#   corpus=  # Its options. conf/<recipe>.conf is read first, where it exists.
#   parse_options "$@"
#   begin
#   if stage 0 "Prepare the data" "$corpus"; then ...; fi
#   dev_vectors=... enroll_vectors=... test_vectors=... main_trials=...  # and dev_utt2spk, dev_utt2dur, enroll_map
#   backend_stages 1
#   if stage 5 "Report"; then backend_table | write_results "Title" "What the data is."; fi
#   finish
#
# begin                     Make $exp absolute and lock it. Given --trials, re-score every system and exit.
# stage N TITLE [INPUT...]  True if stage N is to run. INPUTs are the settings and outside files that it depends on.
#                           --stage refuses to pass over a stage that is unfinished or had other INPUTs, unless it is
#                           declared with `optional_stage`, after which `finished N` says whether it has results.
# finish                    Close the last stage, and print results.md.
# add_system NAME COMMAND...
#                           Score $main_trials into $exp/scores/NAME.txt with `COMMAND --job=J/N <trials> <scores>`,
#                           and keep the command for --trials. `add_system --whole` is for a command without --job.
# plda_system NAME MODEL [OPTION...]    add_system for plda-score on $enroll_vectors, $enroll_map and $test_vectors.
# backend_stages N          Stages N to N+3: cosine and cosine-centred, paper-round<r> (in $exp/paper), default, and
#                           supervised, on the vectors that dev_utt2spk covers.
# report_table KEY [--plot=FILE] [--baseline=NAME] SYSTEM...    A Markdown table on stdout.
# backend_table             That table for the systems of backend_stages, with $exp/det.png.
# write_results TITLE TEXT  Write them, and then standard input, to $exp/results.md, as the stage ends.
# code TEXT                 A path as Markdown that shows it as it is.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

_recipe=$(cd "$(dirname "$0")" && basename "$PWD")
_default_config=$root/conf/$_recipe.conf
_option_files+=("${BASH_SOURCE[0]}")
_open_stage=

exp=exp/$_recipe # Where the experiment's files go.
stage=0          # The first stage to run.
stop_stage=100   # The last stage to run.
trials=          # Score this list with a finished experiment, and train nothing.
rounds=5         # Rounds of the paper's loop.
max_iter=200     # Clustering iterations in each of them.
rank=150         # The greatest speaker rank in each of them.

begin() {
  ((${#args[@]} == 0)) || die "unexpected argument '${args[0]}'. --help lists the options."
  [[ $stage$stop_stage != *.* ]] || die "--stage and --stop-stage take whole numbers"
  ((stage <= stop_stage)) || die "--stage $stage is after --stop-stage $stop_stage"
  [[ $rounds =~ ^[1-9][0-9]*$ ]] || die "--rounds takes a whole number from 1 up"
  command -v speakerbox >/dev/null || die "speakerbox is not on PATH. Start the recipe with $root/run.sh."
  [[ -n $exp ]] || die "--exp is empty"
  [[ -z $trials || -f $exp/results.md ]] || die "--trials needs a finished experiment, and $exp has no results.md"
  mkdir -p -- "$exp/stages" "$exp/scores"
  exp=$(realpath -- "$exp")
  local status=0
  exec 9>"$exp/stages/lock"
  flock --wait 2 --conflict-exit-code 99 9 2>/dev/null || status=$? # other failures: this file system has no locks
  ((status != 99)) || die "another run is using $exp"
  find "$exp" -type f -name '.*.????????????.tmp' -delete # what commands were writing when they were killed
  if [[ -n $trials ]]; then
    _rescore
    exit
  fi
}

_close_stage() {
  [[ -n $_open_stage ]] || return 0
  local folder=$exp/stages/$_open_stage
  # What later stages made from this one's earlier outputs no longer counts.
  if [[ -e $folder/changed ]]; then _forget_stages $((_open_stage + 1)) && rm "$folder/changed" || return; fi
  [[ ! -f $folder/results.md ]] || mv "$folder/results.md" "$exp/results.md" || return
  _open_stage=
  unset SPEAKERBOX_STAGE
  touch "$folder/done"
}

# Forget stage $1 and those after it, with the scores that they made.
_forget_stages() {
  local folder scorer
  for folder in "$exp"/stages/[0-9]*; do
    [[ -d $folder && ${folder##*/} -ge $1 ]] || continue
    for scorer in "$folder"/*.scorer; do rm -f "$exp/scores/$(basename "$scorer" .scorer).txt"; done
    rm -rf "$folder" "$exp/results.md" "$exp/det.png" "$exp/rescored"
  done
}

finished() { [[ -e $exp/stages/$1/done ]]; }

_corpus() { [[ -z ${corpus:-} ]] || realpath -m -- "$corpus"; }

_stage() {
  local optional=$1 number=$2 title=$3 folder=$exp/stages/$2 inputs same=false
  _close_stage || exit
  ((number <= stop_stage)) || return 1
  inputs=$(echo "$_recipe" && _state "${@:4}") || exit
  if [[ -f $folder/inputs && $(<"$folder/inputs") == "$inputs" ]]; then same=true; fi
  if ((number < stage)); then
    if ! finished "$number"; then
      $optional || die "stage $number ($title) has not finished in $exp. Start from it with --stage $number."
    elif ! $same; then
      diff "$folder/inputs" - <<<"$inputs" | sed -n 's/^</  was:/p; s/^>/  now:/p' >&2
      die "stage $number ($title) ran on other data or settings. Give the same options, or --stage $number."
    fi
    return 1
  fi
  say "stage $number: $title"
  $same || _forget_stages "$number" || exit
  mkdir -p "$folder" && rm -f "$folder/done" "$folder/results.md" && echo "$inputs" >"$folder/inputs" || exit
  _corpus >"$folder/corpus" || exit
  _open_stage=$number
  export SPEAKERBOX_STAGE=$folder
}

stage() { _stage false "$@"; }

optional_stage() { _stage true "$@"; }

finish() {
  local last=$_open_stage
  _close_stage
  if [[ -z $last && $stop_stage -ge 100 ]]; then say "there is no stage from $stage on"; fi
  if [[ $exp/results.md -nt $exp/stages/lock ]]; then
    cat "$exp/results.md"
    say "the results are in $exp/results.md"
  fi
}

add_system() {
  local whole=false words
  if [[ $1 == --whole ]]; then whole=true && shift; fi
  words=("--whole=$whole" -- "${@:2}")
  _score "${main_trials:?}" "$exp/scores/$1.txt" "${words[@]}"
  # Without $exp in it, the command stays right when the experiment is copied.
  printf '%s\0' "${words[@]//"$exp"/<exp>}" >"$exp/stages/$_open_stage/$1.scorer"
  _state "${@:3}" >"$exp/stages/$_open_stage/$1.scorer.inputs"
}

# The fingerprint of these words, wherever the experiment lies.
_state() {
  local state
  state=$(_fingerprint "$@")
  echo "${state//"$exp"/<exp>}"
}

# _score TRIALS SCORES --whole=X -- COMMAND...
_score() {
  local log
  log=$(dirname "$2")/log/$(basename "$2" .txt)
  once "$log.done" "$steps/score.sh" "$3" "$1" "$2" "${@:5}"
}

_rescore() {
  local dir stem list count=1 scorer name words systems=()
  [[ -f $trials ]] || die "--trials: $trials is not a file"
  for dir in "$exp"/stages/[0-9]*; do
    finished "${dir##*/}" || die "--trials needs a finished experiment, and stage ${dir##*/} of $exp is not"
    [[ -z $(_corpus) || $(_corpus) == "$(<"$dir/corpus")" ]] ||
      die "--trials scores the vectors that $exp ran on, which are not those of $corpus"
  done
  # Lists of one name, such as data/*/trials, each get a folder.
  stem=$exp/rescored/$(basename -- "$trials") list=$(realpath -- "$trials")
  dir=$stem
  while [[ -f $dir/list && $(<"$dir/list") != "$list" ]]; do dir=$stem-$((++count)); done
  mkdir -p "$dir"
  printf '%s\n' "$list" >"$dir/list"
  while IFS= read -r -d '' scorer; do
    name=$(basename "$scorer" .scorer)
    mapfile -d '' words <"$scorer"
    words=("${words[@]//<exp>/"$exp"}")
    [[ $(<"$scorer.inputs") == "$(_state "${words[@]:3}")" ]] ||
      die "--trials: the vectors or the model of $name have changed or moved since it ran. Run the recipe again first."
    ((${#systems[@]})) || rm -f "$dir/results.md" "$dir/det.png"
    say "scoring $trials with $name"
    _score "$trials" "$dir/$name.txt" "${words[@]}"
    systems+=("$name=$dir/$name.txt")
  done < <(find "$exp/stages" -name '*.scorer' -print0 | sort -zV)
  ((${#systems[@]})) || die "$exp has no trained system"
  say "the scores are in $dir"
  if speakerbox scores-report --plot="$dir/det.png" "$trials" "${systems[@]}" >"$dir/results.part" 2>"$dir/log/report.log"; then
    mv "$dir/results.part" "$dir/results.md"
    cat "$dir/results.md"
  else
    rm "$dir/results.part"
    say "no error rates: $(tail -n 1 "$dir/log/report.log")"
  fi
}

report_table() {
  local key=$1 word words=()
  for word in "${@:2}"; do
    [[ $word == --* ]] || word=$word=$exp/scores/$word.txt
    words+=("$word")
  done
  launch "$exp/log/report" speakerbox scores-report "$key" "${words[@]}" \> "$exp/log/report.md"
  cat "$exp/log/report.md"
}

# The file takes its name when the stage closes, since a failure further up the pipe is not known here.
write_results() {
  printf '# %s\n\n%s\n\n%s\n' "$1" "$2" "$(cat)" >"$exp/stages/$_open_stage/results.md"
}

code() {
  local fence='`'
  while [[ $1 == *$fence* ]]; do fence+='`'; done
  [[ $fence == '`' ]] || set -- " $1 "
  echo "$fence${1//$'\n'/ }$fence"
}

# shellcheck source=backend.sh
. "$root/recipes/backend.sh"
