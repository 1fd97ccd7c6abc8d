#!/usr/bin/env bash
# Extract i-vectors to <prefix>.scp, and each utterance's seconds of speech to <prefix>.utt2dur.
#
# Usage: extract_ivectors.sh [options] <extractor.h5> <feats.scp> <prefix>
#  e.g.: extract_ivectors.sh exp/extractor/final.h5 exp/feats/eval/feats.scp exp/ivectors/eval

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
posteriors=      # An scp file of posteriors, if the extractor was trained with them.
frame_shift=10.0 # Of the features, in ms.
mfcc_config=     # Take that shift from these options of compute-mfcc-feats.
data=            # The features' data folder. Its speakers and recordings go to <prefix>.utt2spk and <prefix>.utt2reco.
parse_options "$@"
((${#args[@]} == 3)) || usage
if [[ -n $mfcc_config ]]; then
  unused "with --mfcc-config" frame_shift
  frame_shift=$(speakerbox config-value compute-feats "$mfcc_config" frame-shift)
fi
dir=$(dirname -- "${args[2]}") name=$(basename -- "${args[2]}")
mkdir -p -- "$dir/parts"
dir=$(cd -- "$dir" && pwd) # The scp file must work from any folder.
part=$dir/parts/$name

launch --jobs "$nj" "$dir/log/$name" speakerbox extract-ivectors --job="$JOB/$nj" \
  ${posteriors:+--posteriors="scp:$posteriors"} --frame-shift="${frame_shift:-10}" --write-utt2dur="$part.$JOB.utt2dur" \
  "${args[0]}" "scp:${args[1]}" "ark,scp:$part.$JOB.ark,$part.$JOB.scp"
merge "$dir/$name.utt2dur" "$part.$JOB.utt2dur"
merge "$dir/$name.scp" "$part.$JOB.scp"
[[ -s $dir/$name.scp ]] || die "${args[1]} lists no features"
[[ -z $data ]] || launch --always "$dir/log/$name.lists" speakerbox vector-lists "$data" "$dir/$name.scp" "$dir/$name"
say "$(wc -l <"$dir/$name.scp") i-vectors: $dir/$name.scp"
