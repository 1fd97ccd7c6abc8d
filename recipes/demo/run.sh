#!/usr/bin/env bash
# Learn PLDA from unlabelled vectors, and print Table 1 of Liu, Yu and Li for them.
#
# Stages: 0 data, 1 cosine, 2 the paper's loop, 3 the default system, 4 supervised PLDA, 5 report.

# shellcheck source=../recipe.sh
. "$(dirname "$0")/../recipe.sh"
corpus= # A folder with dev.ark, eval.ark, eval.utt2spk, and perhaps dev.utt2spk and dev.utt2dur. Simulated if not given.
seed=0  # The seed of the simulated corpus.
parse_options "$@"
begin

data=$exp/data
if [[ -n $corpus ]]; then
  for file in dev.ark eval.ark eval.utt2spk; do
    [[ -f $corpus/$file ]] || die "$corpus/$file is missing. --corpus needs dev.ark, eval.ark and eval.utt2spk."
  done
  data=$(realpath -- "$corpus")
fi

if stage 0 "Prepare the data" "seed=$seed" "${corpus:+$data/eval.utt2spk}"; then
  [[ -n $corpus ]] || launch --once "$exp/log/simulate" speakerbox simulate --seed="$seed" \
    --dev-vectors=2500 --dev-speakers=250 --eval-vectors=600 --eval-speakers=100 "$data"
  launch --once "$exp/log/trials" speakerbox trials-all-pairs "$data/eval.utt2spk" "$exp/trials"
fi

dev_vectors=$data/dev.ark dev_utt2spk=$data/dev.utt2spk dev_utt2dur=
enroll_vectors=$data/eval.ark test_vectors=$data/eval.ark main_trials=$exp/trials
[[ ! -f $data/dev.utt2dur ]] || dev_utt2dur=$data/dev.utt2dur
backend_stages 1

if stage 5 Report; then
  about="Simulated i-vectors, not speech."
  [[ -z $corpus ]] || about="The vectors in $(code "$data")."
  about+=" Trials are all pairs of the evaluation set. Only the supervised system sees the training speakers."
  backend_table | write_results "PLDA without labels" "$about"
fi
finish
