#!/usr/bin/env bash
# A scorer that adds up other systems' scores of the same trials, which it finds beside its own output.
#
# Usage: sum_systems.sh <system>... <trials> <scores>

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
parse_options "$@"
((${#args[@]} >= 3)) || usage
scores=${args[-1]} parts=()
for system in "${args[@]:0:${#args[@]}-2}"; do parts+=("$(dirname -- "$scores")/$system.txt"); done
speakerbox scores-fuse "${parts[@]}" "$scores"
