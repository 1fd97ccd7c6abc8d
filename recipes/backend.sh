# shellcheck shell=bash
# The back end that the recipes share: the rows of the Liu, Yu and Li paper's Table 1, and the default system.
# recipe.sh sources this, and its header names the variables that a recipe sets first.
# shellcheck disable=SC2154

plda_system() {
  add_system "$1" speakerbox plda-score ${enroll_map:+--enroll-map="$enroll_map"} "${@:3}" \
    "$2" "$enroll_vectors" "$test_vectors"
}

_cosine_system() {
  local transform=$exp/cosine/$1.h5
  launch --once "$exp/cosine/log/$1" speakerbox whiten "$2" --train="$dev_vectors" --write-transform="$transform"
  add_system "$1" speakerbox cosine-score --transform="$transform" ${enroll_map:+--enroll-map="$enroll_map"} \
    "$enroll_vectors" "$test_vectors"
}

backend_stages() {
  local first=$1 round

  if stage "$first" "Cosine baseline" "$dev_vectors" "$enroll_vectors" "${enroll_map:-}" "$test_vectors" "$main_trials"; then
    _cosine_system cosine --whiten=true
    _cosine_system cosine-centred --whiten=false # the one to beat on neural embeddings
  fi

  if stage $((first + 1)) "The paper's loop" "rounds=$rounds" "max-iter=$max_iter" "rank=$rank"; then
    "$steps/self_train.sh" --preset paper --rounds "$rounds" --max-iter "$max_iter" --rank "$rank" \
      "$dev_vectors" "$exp/paper"
    for ((round = 1; round <= rounds; round++)); do
      plda_system "paper-round$round" "$exp/paper/round$round/plda.h5"
    done
  fi

  if stage $((first + 2)) "The default system" "${dev_utt2dur:-}"; then
    "$steps/self_train.sh" --preset default ${dev_utt2dur:+--utt2dur="$dev_utt2dur"} "$dev_vectors" "$exp/default"
    plda_system default "$exp/default/final.h5"
  fi

  # The only stage that sees the speakers of the training vectors.
  if stage $((first + 3)) "Supervised PLDA" "${dev_utt2spk:-}"; then
    if [[ -f ${dev_utt2spk:-} ]]; then
      mkdir -p "$exp/supervised"
      launch --once "$exp/supervised/log/train" \
        speakerbox plda-train --skip-unlabelled "$dev_vectors" "$dev_utt2spk" "$exp/supervised/final.h5"
      plda_system supervised "$exp/supervised/final.h5"
    else
      say "the training vectors have no speaker labels, so there is no supervised system"
    fi
  fi
}

backend_table() {
  local systems=(cosine cosine-centred) round
  for ((round = 1; round <= rounds; round++)); do systems+=("paper-round$round"); done
  systems+=(default)
  [[ ! -f ${dev_utt2spk:-} ]] || systems+=(supervised)
  report_table "$main_trials" --plot="$exp/det.png" --baseline=cosine "${systems[@]}"
  echo $'\n![DET curves](det.png)'
}
