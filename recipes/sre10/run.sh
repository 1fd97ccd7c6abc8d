#!/usr/bin/env bash
# The NIST SRE 2010 experiment of Liu, Yu and Li: their Table 1, Table 2 and Figure 2, and the default system.
#
# Stages: 0 data, 1 features, 2 UBM, 3 extractor, 4 i-vectors, 5 cosine, 6 the paper's loop, 7 the default system,
# 8 supervised PLDA, 9 iteration caps, 10 report.

# shellcheck source=../recipe.sh
. "$(dirname "$0")/../recipe.sh"
corpus=                              # A folder that holds the corpora, under their LDC numbers.
sre10=                               # Where SRE 2010 is, if not in --corpus.
swb2_phase1=                         # Likewise for each training corpus. Put colons between several folders.
swb2_phase2=
swb2_phase3=
sre04=
sre05=
sre06=
sre08=
speaker_list=                        # The speaker labels of OpenSLR 15, if not in --corpus.
condition=5                          # The common condition, 1 to 9.
gender=female                        # female or male, for training and trials alike, or pooled.
extended=false                       # Take the extended trial lists.
data=                                # Start from your Kaldi data folders: DIR/dev, DIR/enroll, DIR/test and DIR/trials.
ivectors=                            # Start from your vectors: DIR/dev.scp, DIR/enroll.scp, DIR/test.scp and DIR/trials.
mfcc_config=$root/conf/mfcc-8k.conf  # Options of compute-mfcc-feats.
phones=false                         # Take phone labels and posteriors from the built-in recogniser, where not given.
labels=                              # Phone labels, to detect speech: ctm:FILE, mlf:FILE or htk:FOLDER. {set} stands for each set.
posteriors=                          # Phone-state posteriors, for tandem features: htk:FOLDER or a table. Likewise.
tandem_dim=52                        # Dimensions of the tandem features.
max_bad_share=0.05                   # Leave out broken or silent training recordings, up to this share of them.
skip_bad=false                       # Given as true, it means --max-bad-share 1. Given as false, 0.
num_gauss=1024                       # Gaussians in the UBM.
ubm_iters=4                          # Its EM iterations.
ivector_dim=500                      # Dimensions of an i-vector.
extractor_iters=5                    # The extractor's EM iterations.
caps=32,38,64,100,150,200,250,400    # The iteration caps of Table 2.
parse_options "$@"
[[ $caps =~ ^[1-9][0-9]*(,[1-9][0-9]*)*$ ]] || die "--caps takes whole numbers with commas between, not '$caps'"
[[ -z $data || -z $ivectors ]] || die "give --data or --ivectors, not both"
[[ -n $corpus$sre10$data$ivectors${trials[*]} ]] ||
  die "say where the corpora are, with --corpus DIR or in $root/conf/sre10.conf. Without them, see recipes/sre10/README.md."
discs=("sre10=$sre10" "swb2-phase1=$swb2_phase1" "swb2-phase2=$swb2_phase2" "swb2-phase3=$swb2_phase3"
  "sre04=$sre04" "sre05=$sre05" "sre06=$sre06" "sre08=$sre08")
[[ -z $data$ivectors ]] || unused "with --data or --ivectors" corpus sre{10,04,05,06,08} swb2_phase{1,2,3} \
  speaker_list condition gender extended
[[ -z $ivectors ]] || unused "with --ivectors" mfcc_config phones labels posteriors tandem_dim max_bad_share skip_bad \
  num_gauss ubm_iters ivector_dim extractor_iters
$phones || [[ -n $posteriors ]] || unused "without --phones or --posteriors" tandem_dim
if $skip_paper; then unused "with --skip-paper" caps; fi
if [[ " ${_typed[*]} " == *" skip_bad "* ]] || $skip_bad; then
  unused "with --skip-bad" max_bad_share
  max_bad_share=$($skip_bad && echo 1 || echo 0)
fi
begin

# need FILE...: the user's own files are there.
need() {
  local file
  for file; do [[ -f $file ]] || die "$file is missing"; done
}

corpora=
if [[ -n $ivectors ]]; then
  ivectors=$(realpath -- "$ivectors") about="The vectors and trials in $(code "$ivectors")."
  need "$ivectors"/{dev,enroll,test}.scp "$ivectors/trials"
  key=$ivectors/trials enroll_map=$ivectors/enroll.spk2utt
elif [[ -n $data ]]; then
  data=$(realpath -- "$data") about="The data folders and trials in $(code "$data")."
  need "$data"/{dev,enroll,test}/wav.scp "$data/trials"
  [[ ! -f $data/enroll/utt2spk || -f $data/enroll/spk2utt ]] ||
    die "$data/enroll has utt2spk but no spk2utt. Add it, or remove utt2spk if the trials name single utterances."
else
  data=$exp/data corpora=$exp/data/corpora.md
  about="Condition $condition, $gender, $($extended && echo extended || echo core) lists."
  [[ ! -f $corpus/MINIATURE ]] || about="$(<"$corpus/MINIATURE") $about"
  options=(--condition="$condition" --gender="$gender" --extended="$extended" --max-bad-share="$max_bad_share")
  options+=(${corpus:+--corpus="$(realpath -- "$corpus")"} ${speaker_list:+--speaker-list="$speaker_list"})
  for disc in "${discs[@]}"; do [[ -z ${disc#*=} ]] || options+=(--location="$disc"); done

  if stage 0 "Prepare the data" "${options[@]}"; then
    launch --always "$exp/log/prepare" speakerbox sre10-prepare "${options[@]}" "$data"
  fi
fi

if [[ -z $ivectors ]]; then
  ivectors=$exp/ivectors key=$data/trials enroll_map=$data/enroll/spk2utt
  front_end=(--mfcc-config="$mfcc_config") train_pca=() apply_pca=() sources=()
  detection="by energy, not by phone labels as in the paper" kind="MFCCs alone, without the paper's tandem features"
  if $phones || [[ -n $labels ]]; then front_end+=(--vad=phones) detection="by phone labels"; fi
  if $phones || [[ -n $posteriors ]]; then
    train_pca=(--tandem=true --tandem-dim="$tandem_dim") apply_pca=(--tandem-pca="$exp/feats/dev/tandem.h5")
    kind="MFCCs and $tandem_dim tandem features"
  fi
  about+=" Speech is detected $detection. The features are $kind."
  about+=" The UBM has $num_gauss Gaussians, and the i-vectors $ivector_dim dimensions."
  for set in dev enroll test; do sources+=("$data/$set" "${labels//\{set\}/$set}" "${posteriors//\{set\}/$set}"); done

  if stage 1 Features "${sources[@]}" "${front_end[@]}" "${train_pca[@]}" "max-bad-share=$max_bad_share"; then
    # The trials need every utterance of the small sets, so those go first, unless they wait for the PCA of dev.
    sets=(enroll test dev)
    ((${#train_pca[@]} == 0)) || sets=(dev enroll test)
    for set in "${sets[@]}"; do
      options=("${apply_pca[@]}")
      [[ $set != dev ]] || options=("${train_pca[@]}" --max-bad-share="$max_bad_share")
      "$steps/make_features.sh" "${front_end[@]}" "${options[@]}" \
        --labels="${labels//\{set\}/$set}" --posteriors="${posteriors//\{set\}/$set}" "$data/$set" "$exp/feats/$set"
    done
  fi

  options=(--num-gauss="$num_gauss" --num-iters="$ubm_iters")
  if stage 2 UBM "${options[@]}" "$exp/feats/dev/feats.scp"; then
    "$steps/train_ubm.sh" "${options[@]}" "$exp/feats/dev/feats.scp" "$exp/ubm"
  fi

  options=(--ivector-dim="$ivector_dim" --num-iters="$extractor_iters")
  if stage 3 "I-vector extractor" "${options[@]}" "$exp/ubm/final.h5"; then
    "$steps/train_extractor.sh" "${options[@]}" "$exp/ubm/final.h5" "$exp/feats/dev/feats.scp" "$exp/extractor"
  fi

  if stage 4 I-vectors "$exp/extractor/final.h5" "$exp"/feats/{dev,enroll,test}/feats.scp; then
    for set in dev enroll test; do
      "$steps/extract_ivectors.sh" --mfcc-config="$mfcc_config" --data="$data/$set" \
        "$exp/extractor/final.h5" "$exp/feats/$set/feats.scp" "$ivectors/$set"
    done
  fi
fi

dev=$ivectors/dev.scp lists=$ivectors/dev enroll_map=$(if_exists "$enroll_map")
on_trials=(${enroll_map:+--enroll-map="$enroll_map"} "$ivectors/enroll.scp" "$ivectors/test.scp" "$key")

if stage 5 "Cosine baselines" "$dev" "${on_trials[@]}"; then
  launch "$exp/cosine/log/whiten" speakerbox whiten --train="$dev" --write-transform="$exp/cosine/cosine.h5"
  score speakerbox cosine-score --transform="$exp/cosine/cosine.h5" "${on_trials[@]}" "$exp/scores/cosine.txt"
  launch "$exp/cosine/log/centre" speakerbox whiten --whiten=false --train="$dev" --write-transform="$exp/cosine/centred.h5"
  score speakerbox cosine-score --transform="$exp/cosine/centred.h5" "${on_trials[@]}" "$exp/scores/cosine-centred.txt"
fi

paper=(--rounds="$rounds" --max-iter="$max_iter" --rank="$rank")
if stage 6 "The paper's loop" "${paper[@]}" "skip=$skip_paper" && ! $skip_paper; then
  "$steps/self_train.sh" --preset paper "${paper[@]}" "$dev" "$exp/paper"
  for round in $(seq "$rounds"); do
    score speakerbox plda-score "$exp/paper/round$round/plda.h5" "${on_trials[@]}" "$exp/scores/paper-round$round.txt"
  done
fi

hints=(--utt2dur="$(if_exists "$lists.utt2dur")" --utt2reco="$(if_exists "$lists.utt2reco")")
if stage 7 "The default system" "${hints[@]}"; then
  "$steps/self_train.sh" "${hints[@]}" "$dev" "$exp/default"
  score speakerbox plda-score "$exp/default/final.h5" "${on_trials[@]}" "$exp/scores/default.txt"
fi

# The only stage that sees the speakers of the training vectors.
if stage 8 "Supervised PLDA" "$lists.utt2spk" && [[ -f $lists.utt2spk ]]; then
  launch "$exp/supervised/log/train" speakerbox plda-train --skip-unlabelled "$dev" "$lists.utt2spk" "$exp/supervised/final.h5"
  score speakerbox plda-score "$exp/supervised/final.h5" "${on_trials[@]}" "$exp/scores/supervised.txt"
fi

# Table 2: the fourth round again, from the same similarities, stopped after other numbers of iterations.
round=$((rounds < 4 ? rounds : 4))
similarity=$exp/paper/round$round/similarity.h5
if stage 9 "Iteration caps" "caps=$caps" "$similarity" && ! $skip_paper; then
  launch --jobs "$nj" "$exp/caps/log/neighbours" \
    speakerbox neighbours-find --job="$JOB/$nj" --similarity="$similarity" "$dev" "$exp/caps/neighbours.$JOB.h5"
  for cap in ${caps//,/ }; do
    dir=$exp/caps/$cap
    launch "$dir/log/cluster" speakerbox ap-cluster --max-iter="$cap" --similarity="$similarity" \
      --neighbours="$exp/caps/neighbours.$JOB.h5" --report="$dir/clustering.json" "$dev" "$dir/utt2spk"
    # Stopped too early, clustering gives one cluster or only singletons, from which PLDA can learn nothing.
    awk '!seen[$2]++ { n++ } END { exit n == 1 || n == NR }' "$dir/utt2spk" || continue
    launch "$dir/log/plda" speakerbox plda-train --preset=paper --rank="$rank" --transform="$exp/paper/transform.h5" \
      "$dev" "$dir/utt2spk" "$dir/plda.h5"
    score speakerbox plda-score "$dir/plda.h5" "${on_trials[@]}" "$exp/scores/cap$cap.txt"
  done
fi

if stage 10 Report; then
  table1=() table2=() runs=()
  if [[ -n $data && -s $exp/feats/dev/skipped ]]; then
    about+=" Training utterances left out as silent or unreadable: $(wc -l <"$exp/feats/dev/skipped")."
  fi
  for scores in "${systems[@]}"; do
    name=$(basename "$scores" .txt)
    [[ $name == cap* ]] || table1+=("$scores")
    [[ $name != cap* && $name != supervised ]] || table2+=("$scores")
    [[ $name != cap* ]] || runs+=("$exp/caps/${name#cap}/clustering.json" "$scores")
  done
  launch "$exp/log/table1" \
    speakerbox scores-report --llr=false --baseline=cosine --plot="$exp/det.png" "$key" "${table1[@]}" \> "$stage_dir/table1.md"
  if ((${#runs[@]})); then
    launch "$exp/log/table2" speakerbox scores-report --llr=false "$key" "${table2[@]}" \> "$stage_dir/table2.md"
    launch "$exp/log/fitness" speakerbox plot-fitness "$key" "${runs[@]}" "$exp/fitness.png" \> "$stage_dir/fitness.md"
  fi
  {
    printf '%s\n\n' "# NIST SRE 2010" "$about" ${corpora:+"$(<"$corpora")"} \
      "## Table 1: the systems$($skip_paper || echo ", with at most $max_iter clustering iterations a round")" \
      "$(<"$stage_dir/table1.md")" "![DET curves](det.png)"
    $skip_paper || printf '## Table 2: round %s at each cap on the clustering iterations\n\n' "$round"
    $skip_paper || for cap in ${caps//,/ }; do
      [[ -f $exp/scores/cap$cap.txt ]] || printf 'With a cap of %s, clustering found no speakers to train on.\n\n' "$cap"
    done
    ((${#runs[@]} == 0)) || printf '%s\n\n' "$(<"$stage_dir/table2.md")" \
      "## Figure 2: EER and fitness" "$(<"$stage_dir/fitness.md")" "![EER and fitness](fitness.png)"
  } >"$exp/results.md"
fi
finish
