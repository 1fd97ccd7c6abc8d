#!/usr/bin/env bash
# Learn PLDA from unlabelled vectors, and print Table 1 of Liu, Yu and Li for them.
#
# Stages: 0 data, 1 cosine, 2 the paper's loop, 3 the default system, 4 supervised PLDA, 5 report.

# shellcheck source=../recipe.sh
. "$(dirname "$0")/../recipe.sh"
corpus= # A folder with dev.ark, eval.ark and eval.utt2spk. Simulated if not given.
seed=0  # The seed of the simulated corpus.
parse_options "$@"
[[ -z $corpus ]] || unused "with --corpus" seed
begin

data=$exp/data
about="Simulated i-vectors, not speech, with several recordings of a speaker and an augmented copy of each training vector."
if [[ -n $corpus ]]; then
  for file in dev.ark eval.ark eval.utt2spk; do
    [[ -f $corpus/$file ]] || die "$corpus/$file is missing. --corpus needs dev.ark, eval.ark and eval.utt2spk."
  done
  data=$(realpath -- "$corpus") about="The vectors in $(code "$data")."
fi
dev=$data/dev.ark lists=$data/dev eval=$data/eval.ark key=$exp/trials

if stage 0 "Prepare the data" "seed=$seed" ${corpus:+"$data/eval.utt2spk" "$data/eval.utt2reco"}; then
  [[ -n $corpus ]] || launch "$exp/log/simulate" speakerbox simulate --seed="$seed" --recordings=4 --copies=1 \
    --dev-vectors=2500 --dev-speakers=250 --eval-vectors=600 --eval-speakers=100 "$data"
  recordings=$(if_exists "$data/eval.utt2reco")
  launch "$exp/log/trials" speakerbox trials-all-pairs ${recordings:+--utt2reco="$recordings"} "$data/eval.utt2spk" "$key"
fi

if stage 1 "Cosine baselines" "$dev" "$eval" "$key"; then
  launch "$exp/cosine/log/whiten" speakerbox whiten --train="$dev" --write-transform="$exp/cosine/cosine.h5"
  score speakerbox cosine-score --transform="$exp/cosine/cosine.h5" "$eval" "$eval" "$key" "$exp/scores/cosine.txt"
  launch "$exp/cosine/log/centre" speakerbox whiten --whiten=false --train="$dev" --write-transform="$exp/cosine/centred.h5"
  score speakerbox cosine-score --transform="$exp/cosine/centred.h5" "$eval" "$eval" "$key" "$exp/scores/cosine-centred.txt"
fi

paper=(--rounds="$rounds" --max-iter="$max_iter" --rank="$rank")
if stage 2 "The paper's loop" "${paper[@]}" "skip=$skip_paper" && ! $skip_paper; then
  "$steps/self_train.sh" --preset paper "${paper[@]}" "$dev" "$exp/paper"
  for round in $(seq "$rounds"); do
    score speakerbox plda-score "$exp/paper/round$round/plda.h5" "$eval" "$eval" "$key" "$exp/scores/paper-round$round.txt"
  done
fi

hints=(--utt2dur="$(if_exists "$lists.utt2dur")" --utt2reco="$(if_exists "$lists.utt2reco")")
if stage 3 "The default system" "${hints[@]}"; then
  "$steps/self_train.sh" "${hints[@]}" "$dev" "$exp/default"
  score speakerbox plda-score "$exp/default/final.h5" "$eval" "$eval" "$key" "$exp/scores/default.txt"
fi

# The only stage that sees the speakers of the training vectors.
if stage 4 "Supervised PLDA" "$lists.utt2spk" && [[ -f $lists.utt2spk ]]; then
  launch "$exp/supervised/log/train" speakerbox plda-train --skip-unlabelled "$dev" "$lists.utt2spk" "$exp/supervised/final.h5"
  score speakerbox plda-score "$exp/supervised/final.h5" "$eval" "$eval" "$key" "$exp/scores/supervised.txt"
fi

if stage 5 Report; then
  launch "$exp/log/report" speakerbox scores-report --llr=false --baseline=cosine --plot="$exp/det.png" \
    "$key" "${systems[@]}" \> "$stage_dir/table.md"
  cat >"$exp/results.md" <<EOF
# PLDA without labels

$about Only the supervised system sees the training speakers.
The trials are all pairs of the evaluation set$([[ ! -f $data/eval.utt2reco ]] || echo ", but for those within one recording").

$(<"$stage_dir/table.md")

![DET curves](det.png)
EOF
fi
finish
