#!/usr/bin/env bash
# From your own audio or embeddings, without labels, to a model, speaker labels, thresholds and a report.
#
# Usage: speakerbox run own --corpus DIR [--trials FILE] [--test-corpus DIR] [options]
#
# Stages: 0 data; for audio, 1 features, 2 UBM and 3 extractor; 4 vectors, 5 the model, 6 test vectors, 7 scores, 8 report.

# shellcheck source=../recipe.sh
. "$(dirname "$0")/../recipe.sh"
corpus=            # A tree of audio, a Kaldi data folder, or embeddings.
trials=()          # A trial list to score. If it has labels, the report has error rates. Repeatable.
test_corpus=       # What the trials name, if not the corpus. It is not trained on.
enroll_map=        # A spk2utt file, if the trials' first column names speakers.
max_bad_share=0.1  # Leave out unreadable or silent recordings, but fail above this share.
mfcc_config=       # Options of compute-mfcc-feats. This and the next three are chosen from the audio if not given.
norm=              # none, cmn (subtract a sliding mean) or warp.
num_gauss=         # Gaussians in the UBM.
ivector_dim=       # Dimensions of an i-vector.
extractor_iters=10 # EM iterations of the extractor.
skip_paper=true    # With false, the trials are also scored after each round of the paper's loop.
parse_options "$@"
[[ -n $corpus${trials[*]} ]] || die "--corpus DIR is needed: a tree of audio, a Kaldi data folder, or embeddings"
[[ $num_gauss,$ivector_dim =~ ^([1-9][0-9]*)?,([1-9][0-9]*)?$ ]] || die "--num-gauss and --ivector-dim take whole numbers"
for file in "${trials[@]}" ${enroll_map:+"$enroll_map"}; do
  [[ -f $file ]] || die "$file is not a file"
  [[ -z $corpus || ! $(dirname -- "$file") -ef $exp/scores ]] || die "$file would be replaced; copy it out of $exp"
done
lists=() # With a corpus, the trials wait for the model. Without one, they go to a finished experiment.
if [[ -n $corpus ]]; then lists=("${trials[@]}") trials=(); fi
begin

data=$exp/data feats=$exp/feats list=${lists[0]:-}
size() { sed -n "s/^$1 //p" "$exp/sizes"; }

if stage 0 "Prepare the data" "corpus $(realpath -m -- "$corpus")"; then
  launch --always "$exp/log/prepare" speakerbox own-prepare "$corpus" "$data/train"
  [[ -f $data/train/table ]] || launch "$exp/log/sizes" speakerbox front-end-size "$data/train" "$exp/sizes"
fi

if [[ -f $data/train/wav.scp ]]; then
  audio=true vectors=$exp/ivectors
  : "${mfcc_config:=$root/conf/mfcc-$(size band).conf}" "${norm:=$(size norm)}"
  : "${num_gauss:=$(size num-gauss)}" "${ivector_dim:=$(size ivector-dim)}"
  about="The audio in $(code "$corpus"): about $(size minutes) minutes, in utterances of typically $(size seconds) s."
  about+=" The front end is $(code "${mfcc_config#"$root/"}"), \`--norm $norm\`, $num_gauss Gaussians and $ivector_dim dimensions."

  front_end=(--mfcc-config="$mfcc_config" --norm="$norm" --downmix --max-bad-share="$max_bad_share")
  if stage 1 Features "${front_end[@]}" "$data/train"; then
    "$steps/make_features.sh" "${front_end[@]}" "$data/train" "$feats/train"
  fi

  if stage 2 UBM "num-gauss=$num_gauss"; then
    "$steps/train_ubm.sh" --num-gauss="$num_gauss" --subsample="$(size subsample)" "$feats/train/feats.scp" "$exp/ubm"
  fi

  extractor=(--ivector-dim="$ivector_dim" --num-iters="$extractor_iters")
  if stage 3 "I-vector extractor" "${extractor[@]}"; then
    "$steps/train_extractor.sh" "${extractor[@]}" "$exp/ubm/final.h5" "$feats/train/feats.scp" "$exp/extractor"
  fi

  if stage 4 I-vectors; then
    "$steps/extract_ivectors.sh" --mfcc-config="$mfcc_config" --data="$data/train" \
      "$exp/extractor/final.h5" "$feats/train/feats.scp" "$vectors/train"
  fi
  utt2dur=$vectors/train.utt2dur
else
  audio=false vectors=$exp/vectors about="The embeddings in $(code "$corpus")."
  unused "with embeddings" max_bad_share mfcc_config norm num_gauss ivector_dim extractor_iters

  if stage 4 Embeddings "$data/train" "$(cat "$data/train/table" 2>/dev/null)"; then
    launch "$vectors/log/train" \
      speakerbox copy-vector --skip-bad "$(<"$data/train/table")" "ark,scp:$vectors/train.ark,$vectors/train.scp"
    launch --always "$vectors/log/lists" speakerbox vector-lists "$data/train" "$vectors/train.scp" "$vectors/train"
  fi
  utt2dur=$data/train/utt2dur
fi

train=scp:$vectors/train.scp
hints=(--utt2dur="$(if_exists "$utt2dur")" --utt2reco="$(if_exists "$vectors/train.utt2reco")")
if stage 5 "The model" "${hints[@]}"; then
  "$steps/self_train.sh" "${hints[@]}" "$train" "$exp/default"
fi

test=$train
[[ -z $test_corpus ]] || test=scp:$vectors/test.scp
if stage 6 "Test vectors" "corpus ${test_corpus:+$(realpath -m -- "$test_corpus")}" && [[ -n $test_corpus ]]; then
  launch --always "$exp/log/prepare-test" speakerbox own-prepare --role=test "$test_corpus" "$data/test"
  if $audio && [[ -f $data/test/wav.scp ]]; then
    "$steps/make_features.sh" "${front_end[@]}" "$data/test" "$feats/test"
    "$steps/extract_ivectors.sh" --mfcc-config="$mfcc_config" \
      "$exp/extractor/final.h5" "$feats/test/feats.scp" "$vectors/test"
  elif ! $audio && [[ -f $data/test/table ]]; then
    launch "$vectors/log/test" \
      speakerbox copy-vector --skip-bad "$(<"$data/test/table")" "ark,scp:$vectors/test.ark,$vectors/test.scp"
  else
    die "--corpus and --test-corpus must both be audio, or both be embeddings"
  fi
fi

# Without a list, `score` only keeps each command, for a later --trials.
on_trials=(${enroll_map:+--enroll-map="$(realpath -- "$enroll_map")"} "$test" "$test" "$list")
paper=(--rounds="$rounds" --max-iter="$max_iter" --rank="$rank")
if stage 7 Scores "${on_trials[@]}" "${paper[@]}" "skip=$skip_paper"; then
  launch "$exp/cosine/log/whiten" speakerbox whiten --train="$train" --write-transform="$exp/cosine/cosine.h5"
  score speakerbox cosine-score --transform="$exp/cosine/cosine.h5" "${on_trials[@]}" "$exp/scores/cosine.txt"
  launch "$exp/cosine/log/centre" speakerbox whiten --whiten=false --train="$train" --write-transform="$exp/cosine/centred.h5"
  score speakerbox cosine-score --transform="$exp/cosine/centred.h5" "${on_trials[@]}" "$exp/scores/cosine-centred.txt"
  if ! $skip_paper; then
    "$steps/self_train.sh" --preset paper "${paper[@]}" "$train" "$exp/paper"
    for round in $(seq "$rounds"); do
      score speakerbox plda-score "$exp/paper/round$round/plda.h5" "${on_trials[@]}" "$exp/scores/paper-round$round.txt"
    done
  fi
  score speakerbox plda-score "$exp/default/final.h5" "${on_trials[@]}" "$exp/scores/default.txt"
fi

if stage 8 Report; then
  for set in train ${test_corpus:+test}; do
    if $audio && [[ -s $feats/$set/skipped ]]; then
      about+=" Bad recordings left out: $(wc -l <"$feats/$set/skipped"), listed in \`feats/$set/skipped\`."
    fi
  done
  launch --always "$exp/log/report" \
    speakerbox own-report --about="$about" ${list:+--trials="$list"} "$train" "$exp" ${list:+"${systems[@]}"}
fi
finish
((${#lists[@]} < 2 || stop_stage < 8)) || rescore "${lists[@]:1}"
