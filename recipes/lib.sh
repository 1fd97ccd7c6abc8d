# shellcheck shell=bash
# What every recipe and step shares. A step reads:
#
#   # Its help: what it does, and a usage line.
#   . "$(dirname "$0")/../lib.sh"
#   num_iters=5  # Each NAME=DEFAULT above parse_options is an option: --num-iters 3 or --num-iters=3.
#   parse_options "$@"
#   ((${#args[@]} == 2)) || usage
#   feats=${args[0]} dir=${args[1]}
#   launch --once --jobs "$nj" "$dir/log/acc" speakerbox acc --job="$JOB/$nj" "$feats" "$dir/acc.$JOB.h5"
#
# parse_options "$@"   Also takes --cmd, --nj (which reach the steps that a script calls), --config FILE and --help.
# launch [--once] [--jobs N] [--mem 4G] LOG COMMAND...
#                      Run through $cmd, logging to LOG.log or LOG.<job>.log. $JOB becomes the job's number. Words
#                      stay as they are, whatever they hold, except \| and \>. --once is `once LOG.done`.
#                      Without --jobs, a word with $JOB in it stands for $nj words.
# once STAMP COMMAND...
#                      Run a program or function, unless it last succeeded with the same words and the files that they
#                      name, inputs and outputs alike, are as it left them. So pass every input, output and setting as
#                      a word. --opt=FILE and ark:FILE count, as do a folder's own files, those that an scp lists
#                      and those that a pipe's command names.
# merge OUT PART...    Concatenate; OUT appears whole or not at all. A PART with $JOB in it stands for $nj files.
# config_number FILE NAME
#                      The last value that a command's options file gives the numeric option --NAME, if any.
# say TEXT, die TEXT, usage, $root (the checkout), $steps.
#
# Recipes source recipe.sh instead, which adds stages and the back end.

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 404)); then
  echo "${0##*/}: error: the recipes need bash 4.4 or later" >&2
  exit 1
fi
set -euo pipefail
shopt -s inherit_errexit

root=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export steps=$root/recipes/steps
if [[ -z ${SPEAKERBOX_NO_VENV:-} && -e $root/.venv/.installed && $PATH != "$root/.venv/bin:"* ]]; then
  export PATH=$root/.venv/bin:$PATH
fi

cmd=${SPEAKERBOX_CMD:-speakerbox launch} # The launcher: 'speakerbox launch --slurm', or Kaldi's run.pl, queue.pl or slurm.pl.
nj=${SPEAKERBOX_NJ:-1}                   # Jobs for each heavy step. On one machine, one job uses every core.
JOB=__job_number__                       # No path holds this, while some hold the letters JOB.
_option_files=("$0")

# A script that is told to stop passes that on to what it is running.
_stop_children() {
  local child
  for child in $(jobs -p); do kill "$child" 2>/dev/null || true; done
}
trap _stop_children EXIT

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "error: $*"
  exit 1
}

_option_lines() {
  sed -s '/^parse_options /,$d' "${_option_files[@]}" | grep -E '^[a-z][a-z0-9_]*=' || true
  grep -E '^(cmd|nj)=' "${BASH_SOURCE[0]}"
}

_help() {
  local _line _name _text
  sed -n '2,/^\([^#]\|$\)/{/shellcheck/d;s/^# \?//p}' "$0"
  echo $'\nOptions:'
  _option_lines | while IFS= read -r _line; do
    _name=${_line%%=*} _text=
    [[ $_line != *' # '* ]] || _text=${_line#* # }
    printf '  --%-18s %s\n' "${_name//_/-}" "${_text:+$_text }${!_name:+[${!_name}]}"
  done | awk '!seen[$1]++'
  printf '  --%-18s %s\n' config "A file of options, one --name=value a line."
}

usage() {
  _help >&2
  exit 2
}

# _set_option WHERE --NAME [VALUE]
_set_option() {
  local _name=${2#--} _value=${3-}
  _name=${_name,,} _name=${_name//-/_}
  [[ $_name =~ ^[a-z][a-z0-9_]*$ && $_options == *$'\n'$_name=* ]] || die "$1unknown option $2. --help lists the options."
  if [[ ${!_name} == true || ${!_name} == false ]]; then
    _value=${3-true} _value=${_value,,}
    [[ $_value == true || $_value == false ]] || die "$1$2 takes true or false, not '$3'"
  elif (($# < 3)); then
    die "$1$2 needs a value"
  elif [[ $_options =~ $'\n'$_name=[0-9]+([[:space:]]|$) || $_name == nj ]]; then
    [[ $_value =~ ^[0-9]+([.][0-9]+)?$ ]] || die "$1$2 takes a number, not '$_value'"
    [[ $_value == *.* ]] || _value=$((10#$_value))
  fi
  printf -v "$_name" %s "$_value"
}

_read_config() {
  local _line _number=0 _value
  [[ -r $1 && ! -d $1 ]] || die "cannot read the options file $1"
  while IFS= read -r _line; do
    _number=$((_number + 1))
    _line=" ${_line#$'\xef\xbb\xbf'}" _line=${_line%%[[:space:]]#*}
    [[ $_line == *[![:space:]]* ]] || continue
    [[ $_line =~ ^[[:space:]]*(--[^=[:space:]]+)[[:space:]]*(=?)[[:space:]]*(.*[^[:space:]])?[[:space:]]*$ ]] ||
      die "$1:$_number: expected --name=value in UTF-8, found:$_line"
    _value=${BASH_REMATCH[3]}
    [[ $_value != \"*\" && $_value != \'*\' ]] || _value=${_value:1:-1}
    if [[ -n ${BASH_REMATCH[2]}$_value ]]; then
      _set_option "$1:$_number: " "${BASH_REMATCH[1]}" "$_value"
    else
      _set_option "$1:$_number: " "${BASH_REMATCH[1]}"
    fi
  done <<<"$(sed 's/\r$//; s/\r/\n/g' "$1")"
}

config_number() {
  tr '\r' '\n' <"$1" | sed -nE "s/^[^#-]*--${2//-/[-_]}[[:space:]=\"']+(-?[0-9.]+).*/\1/Ip" | tail -n 1
}

parse_options() {
  local _options _given=() _i
  _options=$'\n'$(_option_lines)
  [[ ! -f ${_default_config:-} ]] || _read_config "$_default_config"
  while [[ ${1:-} == -?* ]]; do
    case $1 in
      --) shift && break ;;
      --help | -h) _help && exit ;;
      --config=*) _read_config "${1#*=}" ;;
      --config) _read_config "${2:-}"; shift ;;
      *=*) _given+=("${1%%=*}" "=${1#*=}") ;;
      *)
        _i=${1#--} _i=${_i//-/_}
        # A bare switch is true, and does not swallow the word after it.
        if (($# == 1)) || [[ $_options =~ $'\n'"$_i"=(true|false) && ${2,,} != true && ${2,,} != false ]]; then
          _given+=("$1" "")
        else
          _given+=("$1" "=$2") && shift
        fi
        ;;
    esac
    shift
  done
  # The command line wins over the files, wherever they stand.
  for ((_i = 0; _i < ${#_given[@]}; _i += 2)); do
    _set_option "" "${_given[_i]}" ${_given[_i + 1]:+"${_given[_i + 1]#=}"}
  done
  [[ $nj =~ ^[1-9][0-9]*$ ]] || die "--nj takes a whole number from 1 up, not '$nj'"
  [[ -n $cmd ]] || die "--cmd is empty"
  export SPEAKERBOX_CMD=$cmd SPEAKERBOX_NJ=$nj
  # shellcheck disable=SC2034
  args=("$@")
}

# _named_files WORD...: add the files that they name to _files, and those that list other files to _lists.
_named_files() {
  local word kind path paths parts
  for word; do
    [[ $word != --*=* ]] || word=${word#*=}
    kind=
    if [[ $word =~ ^([a-z0-9,]+:)?(.+)\|\ *$ ]]; then # any word or quoted string of a command may be a file
      mapfile -t parts < <(grep -oE "\"[^\"]*\"|'[^']*'|[^[:space:]\"'|<]+" <<<"${BASH_REMATCH[2]}" | sed -E "s/^[\"'](.*).$/\1/")
      _named_files "${parts[@]}"
      continue
    elif [[ $word =~ ^(ark,scp|npy)[a-z,]*:(.*\.ark|.*\.npy),(.*) || $word =~ ^(ark,scp|npy)[a-z,]*:([^,]*),(.*) ]] &&
      [[ $word != *.npy ]]; then
      _named_files "${BASH_REMATCH[2]}" "${BASH_REMATCH[3]}"
      continue
    elif [[ $word =~ ^([a-z][a-z0-9,]*):(.*) && ! -e $word ]]; then
      kind=${BASH_REMATCH[1]} word=${BASH_REMATCH[2]}
    elif [[ $word == *?=?* && ! -e $word && $word != /* ]]; then
      word=${word#*=}
    fi
    [[ -n $word && $word != speakerbox ]] || continue # the program, not the checkout's folder
    [[ $word == /* ]] || word=./$word
    paths=("$word" "$word"/*)
    [[ $word != *[*?[]* || -e $word ]] || mapfile -t paths < <(compgen -G "$word")
    [[ $word != *.npy ]] || paths+=("${word%.npy}.ids")
    [[ $word != *$JOB* ]] || paths=("${word%%"$JOB"*}"[0-9]*"${word#*"$JOB"}")
    for path in "${paths[@]}"; do
      [[ -f $path ]] || continue
      _files+=("$path")
      if [[ $path == *.scp || ($path == "$word" && $kind =~ scp|htk) ]]; then _lists+=("$path"); fi
    done
  done
}

_sizes_and_times() { { xargs -d '\n' stat -Lc '%s %.9Y %n' -- 2>/dev/null || true; } | cksum; }

# The words, and the state of the files that they name. A few small files count by content, so that writing the same
# list again does not make later work stale. The rest, and the audio or archives behind an scp, count by size and time.
_fingerprint() {
  local _files=() _lists=()
  printf '%s\n' "$@"
  _named_files "$@"
  if ((${#_files[@]} > 500)); then
    printf '%s\n' "${_files[@]}" | _sizes_and_times
  elif ((${#_files[@]})); then
    find -L "${_files[@]}" -maxdepth 0 \( -size -65M -exec cksum {} + -o -printf '%s %T@ %p\n' \)
  fi
  ((${#_lists[@]})) || return 0
  # Of a command in wav.scp, any word or quoted string may be a file.
  awk '{ sub(/\r$/, ""); sub(/^[ \t]*[^ \t]+[ \t]+/, ""); sub(/(:[0-9]+)?(\[[0-9:,]*\])?[ \t]*$/, "") }
       !/\|$/ { if (!seen[$0]++) print; next }
       { n = split($0, quoted, /["\047]/); for (i = 2; i < n; i += 2) print quoted[i]
         for (i = 1; i < NF; i++) if (!seen[$i]++) print $i }' "${_lists[@]}" | _sizes_and_times
}

once() {
  local _stamp=$1
  shift
  if [[ -f $_stamp && $(<"$_stamp") == "$(_fingerprint "$@")" ]]; then return; fi
  rm -f -- "$_stamp"
  [[ -z ${SPEAKERBOX_STAGE:-} ]] || touch -- "$SPEAKERBOX_STAGE/changed" # see _close_stage in recipe.sh
  "$@"
  mkdir -p -- "$(dirname -- "$_stamp")"
  _fingerprint "$@" >"$_stamp"
}

# _for_all_jobs WORD...: set _words to them, each one with $JOB in it once for every job.
_for_all_jobs() {
  local word job
  _words=()
  for word; do
    for ((job = 1; job <= nj; job++)); do
      _words+=("${word//$JOB/$job}")
      [[ $word == *$JOB* ]] || break
    done
  done
}

merge() {
  local _words
  _for_all_jobs "${@:2}"
  cat -- "${_words[@]}" >"$1.part"
  if cmp -s -- "$1.part" "$1"; then rm -- "$1.part"; else mv -- "$1.part" "$1"; fi
}

launch() {
  local _once=() _jobs=0 _resources=() _words
  while [[ $1 == --* ]]; do
    case $1 in
      --once) _once=(once) && shift ;;
      --jobs) _jobs=$2 && shift 2 ;;
      *) _resources+=("$1" "$2") && shift 2 ;;
    esac
  done
  _words=("$@")
  ((_jobs)) || _for_all_jobs "$@"
  "${_once[@]}" ${_once:+"$1.done"} _launch "$_jobs" "${_words[@]}"
}

# The command goes into a script, so that quoting, pipefail and PATH are right under any launcher.
_launch() {
  local jobs=$1 log=$2 word number line='' launcher name=JOB logs threads
  for word in "${@:3}"; do
    [[ $word == '|' || $word == '>' ]] || printf -v word %q "$word"
    # %q writes $'...' for characters that the locale cannot print, and nothing expands inside that.
    [[ $word == \$\'* ]] && number="'\"\$1\"\$'" || number=\"\$1\"
    line+=" ${word//$JOB/$number}"
  done
  threads=$(($(nproc) / (jobs ? jobs : 1)))
  mkdir -p -- "$(dirname -- "$log")"
  # shellcheck disable=SC2016
  printf '%s\n' 'set -eo pipefail' "cd ${PWD@Q}" "export PATH=${PATH@Q}" \
    "$(declare -f _stop_children)" 'trap _stop_children EXIT' \
    'export OMP_NUM_THREADS=${SPEAKERBOX_JOB_THREADS:-${SLURM_CPUS_PER_TASK:-${NSLOTS:-'$((threads ? threads : 1))'}}}' \
    'export OPENBLAS_NUM_THREADS=$OMP_NUM_THREADS' \
    "printf '#%s\n' ${line@Q}" "${line# }" >"$log.sh"
  eval "launcher=($cmd)"
  rm -f -- "$log".[0-9]*.log
  if [[ $cmd == 'speakerbox launch' ]] && ((jobs <= 1)); then
    # Most launches are one job on this machine, which needs no launcher, nor the time that Python takes to start.
    ((jobs)) && logs=("$log.1.log") || logs=("$log.log")
    bash "$log.sh" 1 </dev/null >"${logs[0]}" 2>&1 ||
      die "a job failed with status $?. Its log is ${logs[0]}$(echo && tail -n +2 "${logs[0]}" | tail | sed 's/^/  /')"
  elif ((jobs)); then
    while [[ $log == *$name* ]]; do name+=X; done
    "${launcher[@]}" "${_resources[@]}" "$name=1:$jobs" "$log.$name.log" bash "$log.sh" "$name" || exit
    logs=("$log".[0-9]*.log)
  else
    "${launcher[@]}" "${_resources[@]}" "$log.log" bash "$log.sh" || exit
    logs=("$log.log")
  fi
  awk '/^[a-z0-9-]+: warning: / && !seen[$0]++ && ++n <= 5
       END { if (n > 5) print "... and " n - 5 " more warnings in " FILENAME }' "${logs[@]}" >&2 || true
}
