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
skip_bad=false                       # Leave out training recordings that are unreadable or silent.
num_gauss=1024                       # Gaussians in the UBM.
ubm_iters=4                          # Its EM iterations.
ivector_dim=500                      # Dimensions of an i-vector.
extractor_iters=5                    # The extractor's EM iterations.
caps=32,38,64,100,150,200,250,400    # The iteration caps of Table 2.
parse_options "$@"
[[ $caps =~ ^[1-9][0-9]*(,[1-9][0-9]*)*$ ]] || die "--caps takes whole numbers with commas between, not '$caps'"
[[ -z $data || -z $ivectors ]] || die "give --data or --ivectors, not both"
[[ -n $corpus$sre10$data$ivectors$trials ]] ||
  die "say where the corpora are, with --corpus DIR or in $root/conf/sre10.conf. Without them, see recipes/sre10/README.md."
begin
sets=(dev enroll test) corpora=

# need FILE...: the user's own files are there.
need() {
  local file
  for file; do [[ -f $file ]] || die "$file is missing"; done
}

# In a Kaldi data folder, an utterance whose speaker is unknown is its own speaker. Supervised training leaves it out.
list_labelled() {
  local list=$exp/ivectors/dev.utt2spk
  rm -f "$list"
  [[ -f $data/dev/utt2spk ]] || return 0
  awk '{ sub(/\r$/, "") } NF && $1 != $2 ""' "$data/dev/utt2spk" >"$list"
  [[ -s $list ]] || rm "$list"
}

front_end() {
  local set options=(--condition="$condition" --gender="$gender" --extended="$extended") name shift_ms sources=()

  if [[ -z $data ]]; then
    for name in "sre10=$sre10" "swb2-phase1=$swb2_phase1" "swb2-phase2=$swb2_phase2" "swb2-phase3=$swb2_phase3" \
      "sre04=$sre04" "sre05=$sre05" "sre06=$sre06" "sre08=$sre08"; do
      [[ -z ${name#*=} ]] || sources+=(--location="$name")
    done
    sources+=(${corpus:+--corpus="$(realpath -- "$corpus")"} ${speaker_list:+--speaker-list="$speaker_list"})
    data=$exp/data
    if stage 0 "Prepare the data" "${sources[@]}" "${options[@]}"; then
      launch "$exp/log/prepare" speakerbox sre10-prepare "${sources[@]}" "${options[@]}" "$data"
    fi
    about="Condition $condition, $gender, $($extended && echo extended || echo core) lists."
    [[ ! -f $corpus/MINIATURE ]] || about="$(<"$corpus/MINIATURE") $about"
    corpora=$data/corpora.md
  else
    data=$(realpath -- "$data") about="The data folders and trials in $(code "$data")."
    need "$data"/{dev,enroll,test}/wav.scp "$data/trials"
    [[ ! -f $data/enroll/utt2spk || -f $data/enroll/spk2utt ]] ||
      die "$data/enroll has utt2spk but no spk2utt. Add it, or remove utt2spk if the trials name single utterances."
  fi

  options=(--mfcc-config="$mfcc_config")
  local detection="by energy, not by phone labels as in the paper" kind="MFCCs alone, without the paper's tandem features"
  if $phones || [[ -n $labels ]]; then
    options+=(--vad=phones) detection="by phone labels"
  fi
  if $phones || [[ -n $posteriors ]]; then
    options+=(--tandem=true --tandem-dim="$tandem_dim") kind="MFCCs and $tandem_dim tandem features"
  fi
  about+=" Speech is detected $detection. The features are $kind."
  about+=" The UBM has $num_gauss Gaussians, and the i-vectors $ivector_dim dimensions."

  for set in "${sets[@]}"; do sources+=("$data/$set" "${labels//\{set\}/$set}" "${posteriors//\{set\}/$set}"); done
  if stage 1 Features "${sources[@]}" "${options[@]}" "skip-bad=$skip_bad"; then
    for set in "${sets[@]}"; do
      "$steps/make_features.sh" "${options[@]}" --skip-bad="$skip_bad" --labels="${labels//\{set\}/$set}" \
        --posteriors="${posteriors//\{set\}/$set}" "$data/$set" "$exp/feats/$set"
      # The other sets take the training set's PCA, and every trial needs their every utterance.
      if [[ $set == dev && ${options[*]} == *--tandem=true* ]]; then
        options+=(--tandem-pca="$exp/feats/dev/tandem.h5")
      fi
      skip_bad=false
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
    shift_ms=$(config_number "$mfcc_config" frame-shift)
    for set in "${sets[@]}"; do
      "$steps/extract_ivectors.sh" ${shift_ms:+--frame-shift="$shift_ms"} \
        "$exp/extractor/final.h5" "$exp/feats/$set/feats.scp" "$exp/ivectors/$set"
    done
    list_labelled
  fi
  ivectors=$exp/ivectors main_trials=$data/trials enroll_map=$data/enroll/spk2utt
}

if [[ -z $ivectors ]]; then
  front_end
else
  ivectors=$(realpath -- "$ivectors") about="The vectors and trials in $(code "$ivectors")."
  need "$ivectors"/{dev,enroll,test}.scp "$ivectors/trials"
  main_trials=$ivectors/trials enroll_map=$ivectors/enroll.spk2utt
fi
dev_vectors=$ivectors/dev.scp dev_utt2spk=$ivectors/dev.utt2spk dev_utt2dur=$ivectors/dev.utt2dur
enroll_vectors=$ivectors/enroll.scp test_vectors=$ivectors/test.scp
[[ -f $enroll_map ]] || enroll_map=
[[ -f $dev_utt2dur ]] || dev_utt2dur=
backend_stages 5

# Table 2: the fourth round again, from the same similarities, stopped after other numbers of iterations.
round=$((rounds < 4 ? rounds : 4))

cap_system() {
  local dir=$exp/caps/$1 clusters
  launch --once "$dir/log/cluster" speakerbox ap-cluster --max-iter="$1" --similarity="$similarity" \
    --neighbours="$exp/caps/neighbours.$JOB.h5" --report="$dir/clustering.json" "$dev_vectors" "$dir/utt2spk"
  # Stopped too early, clustering gives one cluster or only singletons, from which PLDA can learn nothing.
  clusters=$(awk '!seen[$2]++ { n++ } END { print n < NR ? n : 0 }' "$dir/utt2spk")
  ((clusters > 1)) || return 0
  launch --once "$dir/log/plda" speakerbox plda-train --preset=paper --rank="$rank" \
    --transform="$exp/paper/transform.h5" "$dev_vectors" "$dir/utt2spk" "$dir/plda.h5"
  plda_system "cap$1" "$dir/plda.h5"
}

similarity=$exp/paper/round$round/similarity.h5
if stage 9 "Iteration caps" "caps=$caps" "$similarity"; then
  launch --once --jobs "$nj" "$exp/caps/log/neighbours" \
    speakerbox neighbours-find --job="$JOB/$nj" --similarity="$similarity" "$dev_vectors" "$exp/caps/neighbours.$JOB.h5"
  for cap in ${caps//,/ }; do cap_system "$cap"; done
fi

report_caps() {
  local cap systems=() runs=()
  printf '\n## Table 2: round %s at each cap on the clustering iterations\n\n' "$round"
  for cap in ${caps//,/ }; do
    if [[ -f $exp/scores/cap$cap.txt ]]; then
      systems+=("cap$cap") runs+=("$exp/caps/$cap/clustering.json" "$exp/scores/cap$cap.txt")
    else
      printf 'With a cap of %s, clustering found no speakers to train on.\n\n' "$cap"
    fi
  done
  ((${#systems[@]})) || return 0
  [[ ! -f $dev_utt2spk ]] || systems=(supervised "${systems[@]}")
  report_table "$main_trials" "${systems[@]}"
  launch "$exp/log/fitness" speakerbox plot-fitness "$main_trials" "${runs[@]}" "$exp/fitness.png" \> "$exp/log/fitness.md"
  printf '\n## Figure 2: EER and fitness\n\n%s\n\n![EER and fitness](fitness.png)\n' "$(<"$exp/log/fitness.md")"
}

if stage 10 Report; then
  {
    [[ -z $corpora ]] || printf '%s\n\n' "$(<"$corpora")"
    printf '## Table 1: the systems, with at most %s clustering iterations a round\n\n' "$max_iter"
    backend_table
    report_caps
  } | write_results "NIST SRE 2010" "$about"
fi
finish
