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
[[ -n $corpus$trials ]] || die "--corpus DIR is needed. $root/recipes/speechocean/README.md says where to get the corpus."
if $phonetic; then vad=phones tandem=true; fi
begin

data=$exp/data feats=$exp/feats ivectors=$exp/ivectors

if stage 0 "Prepare the data" "$corpus/train" "$corpus/test"; then
  launch "$exp/log/prepare" speakerbox speechocean-prepare "$corpus" "$data"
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
  shift_ms=$(config_number "$mfcc_config" frame-shift)
  for set in dev eval; do
    "$steps/extract_ivectors.sh" ${shift_ms:+--frame-shift="$shift_ms"} \
      "$exp/extractor/final.h5" "$feats/$set/feats.scp" "$ivectors/$set"
    # Without the utterances that --skip-bad left out, which the features stage has named and counted.
    rm -f "$ivectors/$set.utt2spk"
    if [[ -f $data/$set/utt2spk ]]; then
      awk 'NR == FNR { kept[$1]; next } $1 in kept' "$ivectors/$set.scp" "$data/$set/utt2spk" >"$ivectors/$set.utt2spk"
    fi
  done
  launch --once "$exp/log/trials" speakerbox trials-all-pairs "$ivectors/eval.utt2spk" "$data/trials"
fi

dev_vectors=scp:$ivectors/dev.scp dev_utt2spk=$ivectors/dev.utt2spk dev_utt2dur=$ivectors/dev.utt2dur
enroll_vectors=scp:$ivectors/eval.scp test_vectors=$enroll_vectors main_trials=$data/trials
backend_stages 5

if stage 9 "Report"; then
  backend_table | write_results "speechocean762" "\
Trained on $(wc -l <"$ivectors/dev.scp") of $(wc -l <"$data/dev/wav.scp") utterances; only \`supervised\` sees their speakers.
The trials are all pairs of $(wc -l <"$ivectors/eval.scp") of $(wc -l <"$data/eval/wav.scp") other utterances.
Front end: --vad $vad, --norm $norm, --tandem $tandem, $num_gauss Gaussians, $ivector_dim dimensions.
Each speaker was probably recorded at one sitting, so the error rates are optimistic."
fi
finish
