#!/usr/bin/env bash
# Both papers' experiments on NIST's 2014 i-vector challenge, and the default system on its trials.
#
# Stages: 0 data; 1 baseline and eigenvector ranges; 2 logistic regression; 3 fusion; 4 neighbours and LDA;
# 5 the default system; 6 supervised systems; 7 single enrolment; 8 multiple enrolment; 9 submission and report;
# 10 neural networks; 11 clusterings and LDA. --stop-stage 9 leaves out the last two, which their paper found unhelpful.

# shellcheck source=../recipe.sh
. "$(dirname "$0")/../recipe.sh"
corpus=                      # The folder of NIST's files. A stand-in is simulated if not given.
stand_in=                    # Options of `speakerbox simulate` for the stand-in, such as smaller sizes.
submit=default               # The systems to write submission files for.
keep_scores=false            # Keep every score file, and not only the main systems'. At full size each is 0.3 GB.
neighbours="1 2 5"           # Neighbours of each vector, for the direct estimate of the within-speaker covariance.
logistic_search_limit=10000  # Also find neighbours by logistic regression, given at most this many development vectors.
classes="500 1500 5000"      # Numbers of classes for 36,572 development vectors. They scale with the corpus.
parse_options "$@"
for word in $neighbours $classes; do
  [[ $word =~ ^[1-9][0-9]*$ ]] || die "--neighbours and --classes take whole numbers with blanks between, not '$word'"
done
[[ -z $corpus || -d $corpus ]] || die "--corpus: $corpus is not a folder"
begin

here=$root/recipes/ivector-challenge
# shellcheck source=systems.sh
. "$here/systems.sh"
# shellcheck source=report.sh
. "$here/report.sh"

data=$exp/data files=$exp/stand-in
[[ -z $corpus ]] || files=$(realpath -- "$corpus")
dev=$data/dev.ark main_trials=$data/trials
enroll_vectors=$data/model.ark enroll_map=$data/model.spk2utt test_vectors=$data/test.ark

if stage 0 "Prepare the data" "stand-in=$stand_in" ${corpus:+"$files" "$files"/*/}; then
  if [[ -z $corpus ]]; then
    say "no --corpus, so this runs on a simulated stand-in, not on NIST's data"
    read -ra words <<<"$stand_in"
    launch --once "$exp/log/simulate" speakerbox simulate --layout=challenge "${words[@]}" "$files"
  fi
  once "$exp/stages/0/prepare.done" launch "$exp/log/prepare" speakerbox challenge-prepare "$files" "$data"
fi

if stage 1 "The baseline and eigenvector ranges"; then
  whitening 1:600
  measured --keep baseline cosine_system "$transform"
  for range in "${table1_ranges[@]}"; do
    whitening "$range"
    measured "$name" cosine_system "$transform"
  done
fi

if stage 2 "Logistic regression"; then
  for size in "${fusion_sizes[@]}"; do
    whitening "1:$size"
    measured --keep "$name-lr" classifier_system logistic-train --transform="$transform"
  done
  whitening 1:300
  for lambda in "${table2_lambdas[@]}"; do
    measured "$name-lr$lambda" classifier_system logistic-train --transform="$transform" --regularisation="$lambda"
  done
fi

if stage 3 Fusion; then
  measured pair-fusion fusion_system 600 300
  measured --keep ehu-fusion fusion_system "${fusion_sizes[@]}"
fi

if stage 4 "LDA from nearest neighbours" "$neighbours" "$logistic_search_limit"; then
  whitening 1:300
  for count in $neighbours; do
    measured "lda-cosine-$count" neighbours_system cosine "$count" "$transform"
  done
  if (($(size dev) <= logistic_search_limit)); then
    measured lda-logistic-2 neighbours_system logistic 2 "$transform"
  fi
fi

if stage 5 "The default system"; then
  "$steps/self_train.sh" --preset default --utt2dur "$data/dev.utt2dur" "$dev" "$exp/default"
  measured --keep default plda_system "$exp/default/final.h5"
fi

# The only stage that sees the speakers of the development vectors.
if stage 6 "Supervised systems"; then
  if [[ -f $data/dev.utt2spk ]]; then
    launch --once "$exp/supervised/log/train" speakerbox plda-train "$dev" "$data/dev.utt2spk" "$exp/supervised/final.h5"
    measured --keep supervised plda_system "$exp/supervised/final.h5"
    measured lda-supervised lda_system --utt2spk="$data/dev.utt2spk"
  else
    say "the corpus has no development labels, so there is no supervised system"
  fi
fi

if stage 7 "Single enrolment on the model vectors" "rounds=$rounds" "max-iter=$max_iter" "rank=$rank"; then
  "$steps/self_train.sh" --preset paper --rounds "$rounds" --max-iter "$max_iter" --rank "$rank" \
    "$enroll_vectors" "$exp/single"
  once "$exp/stages/7/table.done" single_enrolment "$exp/single" "keep=$keep_scores"
fi

if stage 8 "Multiple enrolment on the model vectors"; then
  "$steps/self_train.sh" --preset paper --rounds 1 --max-iter "$max_iter" --rank "$rank" "$dev" "$exp/multiple"
  once "$exp/stages/8/table.done" multiple_enrolment "$exp/multiple" "keep=$keep_scores"
  measured paper-round1 plda_system "$exp/multiple/final.h5"
fi

if stage 9 "Submission and report"; then
  mkdir -p "$exp/submission"
  # A submission that an earlier run made from other scores would pass for this run's. The user's own files stay.
  for stamp in "$exp"/submission/log/*.done; do
    name=$(basename "$stamp" .done)
    file=$exp/submission/$name.txt.bz2
    [[ " $submit " == *" $name "* || (-f $exp/scores/$name.txt && $file -nt $exp/scores/$name.txt) ]] || rm -f "$file"
  done
  for name in $submit; do
    [[ -f $exp/scores/$name.txt ]] ||
      die "--submit: no scores of '$name' in $exp/scores. If it is a system of an earlier stage, run without --stage."
    launch --once "$exp/submission/log/$name" \
      speakerbox challenge-submit "$exp/scores/$name.txt" "$exp/submission/$name.txt.bz2"
  done
  main_table
  report
fi

if optional_stage 10 "Neural networks"; then
  whitening 1:300
  measured "$name-network" classifier_system network-train --transform="$transform"
  report
fi

if optional_stage 11 "LDA from clusterings" "$classes"; then
  whitening 1:300
  for count in $classes; do
    count=$(((count * $(size dev) + 36571) / 36572))
    measured "lda-euclidean-$count" kmeans_system euclidean "$count" "$transform"
    measured "lda-inner-product-$count" kmeans_system inner-product "$count" "$transform"
    measured "lda-gmm-$count" gmm_system "$count" "$transform"
  done
  report
fi
finish
