#!/usr/bin/env bash
# Set up .venv if needed, then run a recipe with `speakerbox run`, or the tests.
#
#   ./run.sh [--recipe NAME] [OPTION...]   Run demo (the default), own, speechocean, ivector-challenge or sre10.
#   ./run.sh --test [PYTEST-ARGUMENT...]   Run the tests.
#
# SPEAKERBOX_NO_VENV=1        Use the speakerbox on PATH and install nothing.
# SPEAKERBOX_EXTRAS=A,B       Also install these extras: phones, bench, dev, test.
# PYTHON=/opt/bin/python3     Make .venv with this interpreter, in place of the one that .python-version names.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$root/.venv

die() {
  echo "run.sh: error: $*" >&2
  exit 1
}

new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null; }

find_python() {
  local python
  for python in ${PYTHON:+"$PYTHON"} "python$(<"$root/.python-version")" python3; do
    if new_enough "$python"; then
      echo "$python"
      return
    fi
  done
  die "found no Python 3.14. Set PYTHON to one."
}

# installed EXTRA...: .venv has them all, for this pyproject.toml in this place.
installed() {
  local extra
  [[ -x $venv/bin/python && ! -e $venv/.installing ]] || return
  for extra in base "$@"; do
    grep -qsxF "$extra $version" "$venv/.installed" || return
  done
}

install() {
  local python extra IFS=,
  exec 9>"$venv.lock"
  flock 9 || true # where the file system has no locks, go on without
  if ! installed "$@"; then
    echo "run.sh: installing speakerbox in $venv" >&2
    # An interrupted installation can leave a package half written, and a moved one has wrong paths in its scripts.
    # A .venv that the user made is never removed.
    if [[ -e $venv/.made-in ]]; then
      if [[ -e $venv/.installing || $(<"$venv/.made-in") != "$root" ]] || ! new_enough "$venv/bin/python"; then rm -rf "$venv"; fi
    fi
    installed || rm -f "$venv/.installed"
    if [[ ! -x $venv/bin/python ]]; then
      python=$(find_python)
      mkdir -p "$venv"
      touch "$venv/.installing"
      echo "$root" >"$venv/.made-in"
      "$python" -m venv "$venv" || die "$python could not make a virtual environment. On Debian, install python3-venv."
    fi
    touch "$venv/.installing"
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$*]}" >&2) ||
      die "pip could not install speakerbox. Run this again, or install it yourself and set SPEAKERBOX_NO_VENV=1."
    "$venv/bin/python" -m compileall -q "$root/speakerbox" >&2 || true # Python may be set not to cache as it goes
    for extra in base "$@"; do echo "$extra $version"; done >>"$venv/.installed"
    rm "$venv/.installing"
  fi
  exec 9>&-
}

# set_up EXTRA...
set_up() {
  [[ -z ${SPEAKERBOX_NO_VENV:-} ]] || return 0
  local extras
  IFS=, read -ra extras <<<"${SPEAKERBOX_EXTRAS:-}"
  version="$(cksum <"$root/pyproject.toml") $root"
  installed "$@" "${extras[@]}" || install "$@" "${extras[@]}"
  export PATH=$venv/bin:$PATH
}

if [[ ${1:-} == --test ]]; then
  set_up test
  cd "$root"
  exec python -m pytest --numprocesses=auto --dist=loadfile "${@:2}"
fi

recipe=demo help=false arguments=()
while (($#)); do
  case $1 in
    --recipe) recipe=${2:-} && { shift 2 || die "--recipe needs a name"; } ;;
    --recipe=*) recipe=${1#*=} && shift ;;
    --help | -h) help=true && shift ;;
    *) arguments+=("$1") && shift ;;
  esac
done
script=$root/recipes/$recipe/run.sh
[[ -f $script ]] || die "there is no recipe '$recipe'. Choose from: $(cd "$root/recipes" && dirname -- */run.sh | xargs)"

if $help; then
  sed -n '2,/^[^#]/s/^# \?//p' "${BASH_SOURCE[0]}"
  echo
  if [[ -z ${SPEAKERBOX_NO_VENV:-} && ! -e $venv/.installed ]]; then # Asking for help installs nothing.
    sed -n '2,/^$/s/^# \?//p' "$script"
    echo $'\nOptions:'
    sed -s '/^parse_options/,$d' "$script" "$root"/recipes/{recipe,lib}.sh |
      awk -F= -v OFS== '/^[a-z][a-z0-9_]*=/ && !seen[$1]++ { gsub("_", "-", $1); print "  --" $0 }'
    exit
  fi
  arguments=(--help)
fi
set_up
exec speakerbox run "$recipe" "${arguments[@]}"
