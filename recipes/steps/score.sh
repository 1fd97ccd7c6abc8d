#!/usr/bin/env bash
# Score a trial list in --nj jobs, with any command that takes `--job=J/N <trials> <scores>` last.
#
# Usage: score.sh [options] <trials> <scores> <command>...
#  e.g.: score.sh --nj 8 trials scores.txt speakerbox plda-score plda.h5 enroll.scp test.scp

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
whole=false # Run the command once, without --job.
parse_options "$@"
((${#args[@]} >= 3)) || usage
trials=${args[0]} scores=${args[1]} scorer=("${args[@]:2}")
log=$(dirname -- "$scores")/log/$(basename -- "$scores" .txt)

if $whole || ((nj == 1)); then
  launch "$log" "${scorer[@]}" "$trials" "$scores"
else
  launch --jobs "$nj" "$log" "${scorer[@]}" --job="$JOB/$nj" "$trials" "$log.$JOB.scores"
  merge "$scores" "$log.$JOB.scores"
  rm -- "$log".[0-9]*.scores
fi
