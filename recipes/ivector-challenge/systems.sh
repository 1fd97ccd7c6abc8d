# shellcheck shell=bash
# The systems of run.sh. Each X_system takes a system's name first, and leaves its scores of the official trials.
# shellcheck disable=SC2034,SC2154

table1_ranges=(1:500 1:400 1:300 1:200 101:500 201:400 201:600 401:600)
table2_lambdas=(0.01 0.1 1)
fusion_sizes=(600 500 400 300 200 100)

# size dim|dev|model|test
size() { awk -v name="$1" '$1 == name { print $2 }' "$data/sizes"; }

# The paper's range X:Y of 600 eigenvectors, in proportion to this corpus's dimension. Sets $dims and $name.
scale_range() {
  local dim first last
  dim=$(size dim)
  first=$(((${1%:*} - 1) * dim / 600 + 1)) last=$((${1#*:} * dim / 600))
  dims=$first:$((last < first ? first : last))
  name=w${dims/:/-}
}

# Whiten in the paper's range X:Y. Sets $name and $transform.
whitening() {
  scale_range "$1"
  transform=$exp/whiten/$name.h5
  launch --once "$exp/whiten/log/$name" speakerbox whiten --train="$dev" --dims="$dims" --write-transform="$transform"
}

# measured [--keep] NAME X_system ARG...: make a system, and measure it where there is a key.
# Without --keep its scores are then deleted, or a run would leave 10 GB of them.
measured() {
  local keep=$keep_scores
  if [[ $1 == --keep ]]; then keep=true && shift; fi
  [[ " $submit " != *" $1 "* ]] || keep=true
  local stem=$exp/stages/$_open_stage/$1
  once "$stem.done" _measured "$keep" "$stem" "$exp/scores/$1.txt" "$data/key.h5" "$dev" "$@"
}

_measured() {
  local keep=$1 stem=$2 scores=$3 key=$4 name=$6 system=$7
  say "system $name"
  "$system" "$name" "${@:8}"
  [[ -f $key ]] || return 0
  launch "$exp/scores/log/$name.eval" speakerbox challenge-eval "$scores" "$key" \> "$stem.part"
  mv "$stem.part" "$stem.figures"
  $keep || rm "$scores"
}

# NAME TRANSFORM
cosine_system() {
  add_system "$1" speakerbox cosine-score --transform="$2" --enroll-map="$enroll_map" "$enroll_vectors" "$test_vectors"
}

# NAME COMMAND OPTION...
classifier_system() {
  local models=$exp/classifiers/$1.h5
  launch "$exp/classifiers/log/$1" speakerbox "${@:2}" --enroll-map="$enroll_map" "$dev" "$enroll_vectors" "$models"
  add_system "$1" speakerbox classifier-score "$models" "$test_vectors"
}

# NAME SIZE...
fusion_system() {
  local size name dims parts=()
  for size in "${@:2}"; do
    scale_range "1:$size"
    parts+=("$name-lr")
  done
  add_system --whole "$1" "$here/sum_systems.sh" "${parts[@]}"
}

# NAME --utt2spk=FILE|--within=FILE. Like the whitening that it replaces, LDA keeps every dimension.
lda_system() {
  launch "$exp/lda/log/$1" speakerbox lda-train "$2" "$dev" "$exp/lda/$1.h5"
  cosine_system "$1" "$exp/lda/$1.h5"
}

# NAME COMMAND OPTION...
_within_system() {
  launch "$exp/lda/log/$1.within" speakerbox "${@:2}" "$dev" "$exp/lda/$1.within.h5"
  lda_system "$1" --within="$exp/lda/$1.within.h5"
}

# NAME SEARCH COUNT TRANSFORM
neighbours_system() { _within_system "$1" within-from-neighbours --search="$2" --neighbours="$3" --transform="$4"; }

# NAME CLASSES TRANSFORM
gmm_system() { _within_system "$1" within-from-gmm --classes="$2" --transform="$3"; }

# NAME METRIC CLASSES TRANSFORM
kmeans_system() {
  launch "$exp/lda/log/$1.kmeans" \
    speakerbox kmeans-cluster --metric="$2" --classes="$3" --transform="$4" "$dev" "$exp/lda/$1.utt2spk"
  lda_system "$1" --utt2spk="$exp/lda/$1.utt2spk"
}

# The validation protocol has trials of its own. These two leave a table in the open stage's folder.

single_enrolment() {
  local dir=$1 key=$1/key round systems=()
  launch "$dir/log/trials" speakerbox trials-all-pairs "$data/model.utt2spk" "$key"
  _validate cosine speakerbox cosine-score --transform="$dir/transform.h5"
  for ((round = 1; round <= rounds; round++)); do
    _validate "round$round" speakerbox plda-score "$dir/round$round/plda.h5"
  done
  _validation_table single-enrolment.png
}

multiple_enrolment() {
  local dir=$1 key=$data/multiple.key map=--enroll-map=$data/multiple.spk2utt mode systems=()
  _validate cosine speakerbox cosine-score "$map" --transform="$dir/transform.h5"
  for mode in score-mean vector-mean joint; do
    _validate "$mode" speakerbox plda-score "$map" --mode="$mode" "$dir/final.h5"
  done
  _validation_table multiple-enrolment.png
}

# NAME COMMAND...
_validate() {
  systems+=("$1=$dir/scores/$1.txt")
  "$steps/score.sh" "$key" "$dir/scores/$1.txt" "${@:2}" "$enroll_vectors" "$enroll_vectors"
}

_validation_table() {
  launch "$dir/log/report" speakerbox scores-report --baseline=cosine --plot="$exp/$1" "$key" "${systems[@]}" \
    \> "$exp/stages/$_open_stage/table.md"
  $keep_scores || rm "${systems[@]#*=}"
}
