#!/usr/bin/env bash
# From real speech to error rates on speechocean762: features, UBM, i-vectors, and PLDA learnt without labels.
# The corpus's train half is the unlabelled set dev, its test half is eval, and the trials are all pairs of eval.
#
# Usage: ./run.sh --recipe speechocean --corpus DIR [options]

# shellcheck source=../recipe.sh
. "$(dirname "$0")/../recipe.sh"
corpus=                                # The folder that holds train/, test/ and WAVE/.
mfcc_config=$root/conf/mfcc-16k.conf   # Options of compute-mfcc-feats.
delta_order=1                          # The highest derivative to append.
norm=none                              # none, cmn (subtract a sliding mean) or warp.
vad=energy                             # Speech detection: energy, phones or none.
tandem=false                           # Append tandem features.
phonetic=false                         # Short for --vad phones --tandem true. Needs the extra speakerbox[phones].
skip_bad=false                         # Leave out unreadable, empty or silent utterances instead of failing.
num_gauss=64                           # Gaussians in the UBM.
num_full_iters=0                       # UBM iterations with full covariances.
ivector_dim=100                        # Dimensions of an i-vector.
extractor_iters=10                     # EM iterations of the extractor.
parse_options "$@"
[[ -n $corpus${trials[*]} ]] || die "--corpus DIR is needed. $root/recipes/speechocean/README.md says where to get the corpus."
if $phonetic; then
  [[ $vad == phones ]] || unused "with --phonetic, which detects speech by phones" vad
  $tandem || unused "with --phonetic, which appends tandem features" tandem
  vad=phones tandem=true
fi
begin

data=$exp/data feats=$exp/feats ivectors=$exp/ivectors
dev=scp:$ivectors/dev.scp lists=$ivectors/dev eval=scp:$ivectors/eval.scp key=$data/trials

if stage 0 "Prepare the data" "$corpus/train" "$corpus/test"; then
  launch --always "$exp/log/prepare" speakerbox speechocean-prepare "$corpus" "$data"
fi

front_end=(--mfcc-config="$mfcc_config" --delta-order="$delta_order" --norm="$norm" --vad="$vad" --skip-bad="$skip_bad")
if stage 1 "Features" "${front_end[@]}" "tandem=$tandem" "$data/dev" "$data/eval"; then
  "$steps/make_features.sh" "${front_end[@]}" --tandem="$tandem" "$data/dev" "$feats/dev"
  if $tandem; then front_end+=(--tandem-pca="$feats/dev/tandem.h5"); fi
  "$steps/make_features.sh" "${front_end[@]}" "$data/eval" "$feats/eval"
fi

ubm=(--num-gauss="$num_gauss" --num-full-iters="$num_full_iters")
if stage 2 "UBM" "${ubm[@]}"; then
  "$steps/train_ubm.sh" "${ubm[@]}" "$feats/dev/feats.scp" "$exp/ubm"
fi

extractor=(--ivector-dim="$ivector_dim" --num-iters="$extractor_iters")
if stage 3 "I-vector extractor" "${extractor[@]}"; then
  "$steps/train_extractor.sh" "${extractor[@]}" "$exp/ubm/final.h5" "$feats/dev/feats.scp" "$exp/extractor"
fi

if stage 4 "I-vectors and trials"; then
  for set in dev eval; do
    "$steps/extract_ivectors.sh" --mfcc-config="$mfcc_config" --data="$data/$set" \
      "$exp/extractor/final.h5" "$feats/$set/feats.scp" "$ivectors/$set"
  done
  launch "$exp/log/trials" speakerbox trials-all-pairs "$ivectors/eval.utt2spk" "$key"
fi

if stage 5 "Cosine baselines" "$dev" "$eval" "$key"; then
  launch "$exp/cosine/log/whiten" speakerbox whiten --train="$dev" --write-transform="$exp/cosine/cosine.h5"
  score speakerbox cosine-score --transform="$exp/cosine/cosine.h5" "$eval" "$eval" "$key" "$exp/scores/cosine.txt"
  launch "$exp/cosine/log/centre" speakerbox whiten --whiten=false --train="$dev" --write-transform="$exp/cosine/centred.h5"
  score speakerbox cosine-score --transform="$exp/cosine/centred.h5" "$eval" "$eval" "$key" "$exp/scores/cosine-centred.txt"
fi

paper=(--rounds="$rounds" --max-iter="$max_iter" --rank="$rank")
if stage 6 "The paper's loop" "${paper[@]}" "skip=$skip_paper" && ! $skip_paper; then
  "$steps/self_train.sh" --preset paper "${paper[@]}" "$dev" "$exp/paper"
  for round in $(seq "$rounds"); do
    score speakerbox plda-score "$exp/paper/round$round/plda.h5" "$eval" "$eval" "$key" "$exp/scores/paper-round$round.txt"
  done
fi

hints=(--utt2dur="$(if_exists "$lists.utt2dur")" --utt2reco="$(if_exists "$lists.utt2reco")")
if stage 7 "The default system" "${hints[@]}"; then
  "$steps/self_train.sh" "${hints[@]}" "$dev" "$exp/default"
  score speakerbox plda-score "$exp/default/final.h5" "$eval" "$eval" "$key" "$exp/scores/default.txt"
fi

# The only stage that sees the speakers of the training vectors.
if stage 8 "Supervised PLDA" "$lists.utt2spk" && [[ -f $lists.utt2spk ]]; then
  launch "$exp/supervised/log/train" speakerbox plda-train --skip-unlabelled "$dev" "$lists.utt2spk" "$exp/supervised/final.h5"
  score speakerbox plda-score "$exp/supervised/final.h5" "$eval" "$eval" "$key" "$exp/scores/supervised.txt"
fi

if stage 9 "Report"; then
  launch "$exp/log/report" speakerbox scores-report --llr=false --baseline=cosine --plot="$exp/det.png" \
    "$key" "${systems[@]}" \> "$stage_dir/table.md"
  cat >"$exp/results.md" <<EOF
# speechocean762

Trained on $(wc -l <"$ivectors/dev.scp") of $(wc -l <"$data/dev/wav.scp") utterances; only \`supervised\` sees their speakers.
The trials are all pairs of $(wc -l <"$ivectors/eval.scp") of $(wc -l <"$data/eval/wav.scp") other utterances.
Front end: --vad $vad, --norm $norm, --tandem $tandem, $num_gauss Gaussians, $ivector_dim dimensions.
Each speaker was probably recorded at one sitting, so the error rates are optimistic.

$(<"$stage_dir/table.md")

![DET curves](det.png)
EOF
fi
finish
