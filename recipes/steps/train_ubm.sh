#!/usr/bin/env bash
# Train a universal background model, <dir>/final.h5. A second run continues from the last finished iteration.
# On one machine it is one process with threads. Through another --cmd, --nj jobs gather accumulators for the same model.
#
# Usage: train_ubm.sh [options] <feats.scp> <dir>
#  e.g.: train_ubm.sh --num-gauss 1024 --num-full-iters 4 --subsample 5 exp/feats/dev/feats.scp exp/ubm

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
num_gauss=256     # Gaussians.
num_iters=4       # EM iterations on all frames, with diagonal covariances.
num_full_iters=0  # Further iterations, with full covariances.
num_frames=200000 # Frames in the sample that starts the model.
num_iters_init=4  # EM iterations on that sample.
subsample=1       # Use every nth frame.
posteriors=       # An scp file of posteriors that align the frames; each of their classes gets a Gaussian.
seed=0            # For the random start.
parse_options "$@"
((${#args[@]} == 2)) || usage
feats=scp:${args[0]} dir=${args[1]}
frames=(--subsample="$subsample" ${posteriors:+--posteriors="scp:$posteriors"})
start=(--num-gauss="$num_gauss" --num-frames="$num_frames" --num-iters-init="$num_iters_init" --seed="$seed")
iterations=(--num-iters="$num_iters" --num-full-iters="$num_full_iters")
if [[ -n $posteriors ]]; then
  unused "with --posteriors, which fix the alignment" num_gauss num_iters num_frames num_iters_init seed
  num_iters=1 num_full_iters=$((num_full_iters > 0))
  start=() iterations=(--num-full-iters="$num_full_iters")
fi

if ! $spread; then
  launch "$dir/log/train" speakerbox ubm-train "${start[@]}" "${iterations[@]}" "${frames[@]}" "$feats" "$dir/final.h5"
  exit
fi

launch "$dir/log/init" speakerbox ubm-init "${start[@]}" "${frames[@]}" "$feats" "$dir/0.h5"
for ((i = 1; i <= num_iters + num_full_iters; i++)); do
  options=("${frames[@]}" --full-covariance=$((i > num_iters))) ubm=$dir/$((i - 1)).h5
  if outdated "$dir/log/iteration$i" "${options[@]}" "$ubm" "$feats" "$dir/$i.h5"; then
    launch --always --jobs "$nj" "$dir/log/acc$i" \
      speakerbox ubm-acc-stats --job="$JOB/$nj" "${options[@]}" "$ubm" "$feats" "$dir/acc.$JOB.h5"
    launch --always "$dir/log/update$i" speakerbox ubm-update "$ubm" "$dir/acc.$JOB.h5" "$dir/$i.h5"
    rm -- "$dir"/acc.[0-9]*.h5
    up_to_date
  fi
done
merge "$dir/final.h5" "$dir/$((i - 1)).h5"
