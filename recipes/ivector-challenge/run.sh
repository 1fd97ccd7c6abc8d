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
[[ -z $corpus ]] || unused "with --corpus" stand_in
begin

data=$exp/data scores=$exp/scores lda=$exp/lda files=$exp/stand-in
[[ -z $corpus ]] || files=$(realpath -- "$corpus")
dev=$data/dev.ark models=$data/model.ark map=--enroll-map=$data/model.spk2utt
official=("$data/test.ark" "$data/trials")

# size dim|dev|model|test
size() { sed -n "s/^$1 //p" "$data/sizes"; }

# Whiten in the paper's range X:Y of 600 eigenvectors, in proportion to this corpus's dimension. Sets $w and $transform.
whitening() {
  local first=$(((${1%:*} - 1) * $(size dim) / 600 + 1)) last=$((${1#*:} * $(size dim) / 600))
  ((last >= first)) || last=$first
  w=w$first-$last transform=--transform=$exp/whiten/w$first-$last.h5
  launch "$exp/whiten/log/$w" speakerbox whiten --train="$dev" --dims="$first:$last" --write-transform="$exp/whiten/$w.h5"
}

# measure NAME-IN-THE-PAPER COMMAND... SCORES: `score`, and then take the figures, if there is a key.
# Only the main systems' scores stay after that, or a run would leave 10 GB of them.
measure() {
  local file=${*: -1} name keep=$keep_scores
  name=$(basename "$file" .txt)
  [[ " baseline ehu-fusion default supervised $submit " != *" $name "* && $name != *-lr ]] || keep=true
  if outdated "$stage_dir/$name" "${@:2}" "$data/key.h5" "keep=$keep"; then
    say "system $name"
    score "${@:2}"
    if [[ -f $data/key.h5 ]]; then
      launch --always "$scores/log/$name.eval" speakerbox challenge-eval "$file" "$data/key.h5" \> "$stage_dir/$name.figures"
      echo "$1" >"$stage_dir/$name.label"
      $keep || rm "$file"
    fi
    up_to_date
  fi
}

report() {
  launch --always "$exp/log/results" speakerbox challenge-report ${corpus:+--corpus="$files"} --max-iter="$max_iter" \
    "$exp" "$exp/results.md"
}

if stage 0 "Prepare the data" "stand-in=$stand_in" ${corpus:+"$files" "$files"/*/}; then
  if [[ -z $corpus ]]; then
    say "no --corpus, so this runs on a simulated stand-in, not on NIST's data"
    read -ra words <<<"$stand_in"
    launch "$exp/log/simulate" speakerbox simulate --layout=challenge "${words[@]}" "$files"
  fi
  if outdated "$stage_dir/prepare" "$files" "$data"; then
    launch --always "$exp/log/prepare" speakerbox challenge-prepare "$files" "$data"
    up_to_date
  fi
fi

if stage 1 "The baseline and eigenvector ranges"; then
  for range in 1:600 1:500 1:400 1:300 1:200 101:500 201:400 201:600 401:600; do
    whitening "$range"
    [[ $range != 1:600 ]] || w=baseline
    measure "W$range" speakerbox cosine-score "$transform" "$map" "$models" "${official[@]}" "$scores/$w.txt"
  done
fi

if stage 2 "Logistic regression"; then
  for system in 1:{600,500,400,300,200,100}/ 1:300/{0.01,0.1,1}; do
    range=${system%/*} lambda=${system#*/}
    whitening "$range"
    name=$w-lr$lambda
    launch "$exp/classifiers/log/$name" speakerbox logistic-train "$transform" ${lambda:+--regularisation="$lambda"} \
      "$map" "$dev" "$models" "$exp/classifiers/$name.h5"
    measure "W$range + LR${lambda:+, $lambda}" \
      speakerbox classifier-score "$exp/classifiers/$name.h5" "${official[@]}" "$scores/$name.txt"
  done
fi

if stage 3 Fusion; then
  parts=()
  for size in 600 500 400 300 200 100; do
    whitening "1:$size"
    parts+=("$scores/$w-lr.txt")
  done
  measure "W1:600 + LR and W1:300 + LR" --whole \
    speakerbox scores-fuse --weights=1,1 "${parts[0]}" "${parts[3]}" "$scores/pair-fusion.txt"
  measure Fusion --whole speakerbox scores-fuse --weights=1,1,1,1,1,1 "${parts[@]}" "$scores/ehu-fusion.txt"
fi

# Like the whitening that it replaces, LDA keeps every dimension.
if stage 4 "LDA from nearest neighbours" "$neighbours" "$logistic_search_limit"; then
  whitening 1:300
  searches=()
  for count in $neighbours; do searches+=("cosine-$count"); done
  (($(size dev) > logistic_search_limit)) || searches+=(logistic-2)
  for search in "${searches[@]}"; do
    name=lda-$search
    launch "$lda/log/$name.within" speakerbox within-from-neighbours --search="${search%-*}" --neighbours="${search#*-}" \
      "$transform" "$dev" "$lda/$name.within.h5"
    launch "$lda/log/$name" speakerbox lda-train --within="$lda/$name.within.h5" "$dev" "$lda/$name.h5"
    measure "Direct estimate" \
      speakerbox cosine-score --transform="$lda/$name.h5" "$map" "$models" "${official[@]}" "$scores/$name.txt"
  done
fi

if stage 5 "The default system"; then
  "$steps/self_train.sh" --utt2dur "$data/dev.utt2dur" "$dev" "$exp/default"
  measure default speakerbox plda-score "$map" "$exp/default/final.h5" "$models" "${official[@]}" "$scores/default.txt"
fi

# The only stage that sees the speakers of the development vectors.
if stage 6 "Supervised systems" && [[ -f $data/dev.utt2spk ]]; then
  launch "$exp/supervised/log/train" speakerbox plda-train "$dev" "$data/dev.utt2spk" "$exp/supervised/final.h5"
  measure supervised \
    speakerbox plda-score "$map" "$exp/supervised/final.h5" "$models" "${official[@]}" "$scores/supervised.txt"
  launch "$lda/log/supervised" speakerbox lda-train --utt2spk="$data/dev.utt2spk" "$dev" "$lda/supervised.h5"
  measure lda-supervised \
    speakerbox cosine-score --transform="$lda/supervised.h5" "$map" "$models" "${official[@]}" "$scores/lda-supervised.txt"
fi

# The next two stages have trials of their own, and each leaves a table in its folder.
paper=(--preset=paper --max-iter="$max_iter" --rank="$rank")
if stage 7 "Single enrolment on the model vectors" "${paper[@]}" "rounds=$rounds" "skip=$skip_paper" && ! $skip_paper; then
  dir=$exp/single key=$exp/single/key results=("$exp/single/scores/cosine.txt")
  "$steps/self_train.sh" "${paper[@]}" --rounds "$rounds" "$models" "$dir"
  launch "$dir/log/trials" speakerbox trials-all-pairs "$data/model.utt2spk" "$key"
  if outdated "$stage_dir/table" "$dir" "$stage_dir/table.md" "keep=$keep_scores"; then
    score speakerbox cosine-score --transform="$dir/transform.h5" "$models" "$models" "$key" "${results[0]}"
    for round in $(seq "$rounds"); do
      results+=("$dir/scores/round$round.txt")
      score speakerbox plda-score "$dir/round$round/plda.h5" "$models" "$models" "$key" "${results[-1]}"
    done
    launch --always "$dir/log/report" speakerbox scores-report --llr=false --baseline=cosine --plot="$exp/single-enrolment.png" \
      "$key" "${results[@]}" \> "$stage_dir/table.md"
    $keep_scores || rm "${results[@]}"
    up_to_date
  fi
fi

if stage 8 "Multiple enrolment on the model vectors" "skip=$skip_paper" && ! $skip_paper; then
  dir=$exp/multiple key=$data/multiple.key results=("$exp/multiple/scores/cosine.txt")
  four=(--enroll-map="$data/multiple.spk2utt" "$models" "$models" "$key")
  "$steps/self_train.sh" "${paper[@]}" --rounds 1 "$dev" "$dir"
  if outdated "$stage_dir/table" "$dir" "$stage_dir/table.md" "keep=$keep_scores"; then
    score speakerbox cosine-score --transform="$dir/transform.h5" "${four[@]}" "${results[0]}"
    for mode in score-mean vector-mean joint; do
      results+=("$dir/scores/$mode.txt")
      score speakerbox plda-score --mode="$mode" "$dir/final.h5" "${four[@]}" "${results[-1]}"
    done
    launch --always "$dir/log/report" speakerbox scores-report --llr=false --baseline=cosine --plot="$exp/multiple-enrolment.png" \
      "$key" "${results[@]}" \> "$stage_dir/table.md"
    $keep_scores || rm "${results[@]}"
    up_to_date
  fi
  measure paper-round1 speakerbox plda-score "$map" "$dir/final.h5" "$models" "${official[@]}" "$scores/paper-round1.txt"
fi

if stage 9 "Submission and report"; then
  # A submission that an earlier run made from other scores would pass for this run's. The user's own files stay.
  for stamp in "$exp"/submission/log/*.done; do
    name=$(basename "$stamp" .done)
    file=$exp/submission/$name.txt.bz2
    [[ " $submit " == *" $name "* || (-f $scores/$name.txt && $file -nt $scores/$name.txt) ]] || rm -f "$file"
  done
  for name in $submit; do
    [[ -f $scores/$name.txt ]] ||
      die "--submit: no scores of '$name' in $scores. If it is a system of an earlier stage, run without --stage."
    launch "$exp/submission/log/$name" speakerbox challenge-submit "$scores/$name.txt" "$exp/submission/$name.txt.bz2"
  done
  key=$data/key.eval results=("$scores"/{baseline,ehu-fusion,default}.txt)
  [[ -f $key ]] || key=$data/key.prog
  [[ ! -f $scores/supervised.txt ]] || results+=("$scores/supervised.txt")
  [[ ! -f $key ]] || launch "$exp/log/report" speakerbox scores-report --llr=false --subset --baseline=baseline \
    --plot="$exp/official.png" --title="Official trials (${key##*.})" "$key" "${results[@]}" \> "$stage_dir/table.md"
  report
fi

if stage --optional 10 "Neural networks"; then
  whitening 1:300
  name=$w-network
  launch "$exp/classifiers/log/$name" \
    speakerbox network-train "$transform" "$map" "$dev" "$models" "$exp/classifiers/$name.h5"
  measure "Neural network" speakerbox classifier-score "$exp/classifiers/$name.h5" "${official[@]}" "$scores/$name.txt"
  report
fi

if stage --optional 11 "LDA from clusterings" "$classes"; then
  whitening 1:300
  for count in $classes; do
    count=$(((count * $(size dev) + 36571) / 36572))
    for method in euclidean inner-product gmm; do
      name=lda-$method-$count
      if [[ $method == gmm ]]; then
        launch "$lda/log/$name.within" speakerbox within-from-gmm --classes="$count" "$transform" "$dev" "$lda/$name.within.h5"
        launch "$lda/log/$name" speakerbox lda-train --within="$lda/$name.within.h5" "$dev" "$lda/$name.h5"
      else
        launch "$lda/log/$name.kmeans" \
          speakerbox kmeans-cluster --metric="$method" --classes="$count" "$transform" "$dev" "$lda/$name.utt2spk"
        launch "$lda/log/$name" speakerbox lda-train --utt2spk="$lda/$name.utt2spk" "$dev" "$lda/$name.h5"
      fi
      measure "Estimate by clustering" \
        speakerbox cosine-score --transform="$lda/$name.h5" "$map" "$models" "${official[@]}" "$scores/$name.txt"
    done
  done
  report
fi
finish
