#!/usr/bin/env bash
# Train a universal background model, <dir>/final.h5. A second run continues from the last finished iteration.
# One job is one process with threads; more jobs gather accumulators through --cmd. The model is the same either way.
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
mkdir -p -- "$dir"

if ((nj == 1)); then
  launch --once "$dir/log/train" speakerbox ubm-train "${start[@]}" "${frames[@]}" \
    --num-iters="$num_iters" --num-full-iters="$num_full_iters" "$feats" "$dir/final.h5"
  exit
fi

# The alignment is fixed, so a second iteration would change nothing.
if [[ -n $posteriors ]]; then num_iters=1 num_full_iters=$((num_full_iters > 0)); fi

# iterate NUMBER MODEL NEXT FEATS OPTION...
iterate() {
  launch --jobs "$nj" "$dir/log/acc$1" speakerbox ubm-acc-stats --job="$JOB/$nj" "${@:5}" "$2" "$4" "$dir/acc.$JOB.h5"
  launch "$dir/log/update$1" speakerbox ubm-update "$2" "$dir/acc.$JOB.h5" "$3"
  rm -- "$dir"/acc.[0-9]*.h5
}

launch --once "$dir/log/init" speakerbox ubm-init "${start[@]}" "${frames[@]}" "$feats" "$dir/0.h5"
for ((i = 1; i <= num_iters + num_full_iters; i++)); do
  once "$dir/log/iteration$i.done" \
    iterate "$i" "$dir/$((i - 1)).h5" "$dir/$i.h5" "$feats" "${frames[@]}" --full-covariance=$((i > num_iters))
done
once "$dir/log/final.done" merge "$dir/final.h5" "$dir/$((i - 1)).h5"
