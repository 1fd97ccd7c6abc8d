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
score --whole="$whole" "${args[@]:2}" "${args[0]}" "${args[1]}"
