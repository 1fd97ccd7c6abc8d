#!/usr/bin/env bash
# Train an i-vector extractor, <dir>/final.h5, which carries its UBM. A second run continues from the last finished
# iteration. On one machine it is one process with threads. Through another --cmd, --nj jobs gather accumulators.
#
# Usage: train_extractor.sh [options] <ubm.h5> <feats.scp> <dir>
#  e.g.: train_extractor.sh --ivector-dim 500 --nj 20 exp/ubm/final.h5 exp/feats/dev/feats.scp exp/extractor

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
ivector_dim=100 # Dimensions of an i-vector.
num_iters=5     # EM iterations.
posteriors=     # An scp file of posteriors, if the UBM was trained with them.
seed=0          # For the random start.
parse_options "$@"
((${#args[@]} == 3)) || usage
((num_iters > 0)) || die "--num-iters takes a whole number from 1 up"
ubm=${args[0]} dir=${args[2]}
inputs=(${posteriors:+--posteriors="scp:$posteriors"} "$ubm" "scp:${args[1]}")
start=(--ivector-dim="$ivector_dim" --seed="$seed")

if ! $spread; then
  launch "$dir/log/train" speakerbox extractor-train "${start[@]}" --num-iters="$num_iters" "${inputs[@]}" "$dir/final.h5"
  exit
fi

launch "$dir/log/init" speakerbox extractor-init "${start[@]}" "$ubm" "$dir/0.h5"
have_stats=false
for ((i = 1; i <= num_iters; i++)); do
  extractor=$dir/$((i - 1)).h5
  if outdated "$dir/log/iteration$i" "${inputs[@]}" "$extractor" "$dir/$i.h5"; then
    $have_stats || launch --jobs "$nj" "$dir/log/stats" \
      speakerbox baum-welch-stats --job="$JOB/$nj" "${inputs[@]}" "$dir/stats.$JOB.h5"
    have_stats=true
    launch --always --jobs "$nj" "$dir/log/acc$i" \
      speakerbox extractor-acc-stats "$extractor" "$dir/stats.$JOB.h5" "$dir/acc.$JOB.h5"
    launch --always "$dir/log/update$i" speakerbox extractor-update "$extractor" "$dir/acc.$JOB.h5" "$dir/$i.h5"
    rm -- "$dir"/acc.[0-9]*.h5
    up_to_date
  fi
done
merge "$dir/final.h5" "$dir/$num_iters.h5"
rm -f -- "$dir"/stats.[0-9]*.h5
