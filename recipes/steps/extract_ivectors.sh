#!/usr/bin/env bash
# Extract i-vectors to <prefix>.scp, and each utterance's seconds of speech to <prefix>.utt2dur.
#
# Usage: extract_ivectors.sh [options] <extractor.h5> <feats.scp> <prefix>
#  e.g.: extract_ivectors.sh exp/extractor/final.h5 exp/feats/eval/feats.scp exp/ivectors/eval

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
posteriors=    # An scp file of posteriors, if the extractor was trained with them.
frame_shift=10 # Of the features, in ms.
parse_options "$@"
((${#args[@]} == 3)) || usage
dir=$(dirname -- "${args[2]}") name=$(basename -- "${args[2]}")
mkdir -p -- "$dir/parts"
dir=$(cd -- "$dir" && pwd) # The scp file must work from any folder.
part=$dir/parts/$name

launch --once --jobs "$nj" "$dir/log/$name" speakerbox extract-ivectors --job="$JOB/$nj" \
  ${posteriors:+--posteriors="scp:$posteriors"} --frame-shift="$frame_shift" --write-utt2dur="$part.$JOB.utt2dur" \
  "${args[0]}" "scp:${args[1]}" "ark,scp:$part.$JOB.ark,$part.$JOB.scp"
merge "$dir/$name.utt2dur" "$part.$JOB.utt2dur"
merge "$dir/$name.scp" "$part.$JOB.scp"
[[ -s $dir/$name.scp ]] || die "${args[1]} lists no features"
say "$(wc -l <"$dir/$name.scp") i-vectors: $dir/$name.scp"
