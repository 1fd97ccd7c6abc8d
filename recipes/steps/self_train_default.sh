# shellcheck shell=bash disable=SC2154
# The default method, for self_train.sh. Leaves <dir>/utt2spk, confidence and report.json. Where jobs are spread over
# machines it runs as a chain of small commands, and also leaves each step's clusters in <dir>/round<r>/.

mkdir -p "$dir"
clustering+=(${clusterer:+--clusterer="$clusterer"} ${rounds:+--rounds="$rounds"} ${beta:+--beta="$beta"})
results=(--write-labels="$dir/utt2spk" --write-confidence="$dir/confidence" --report="$dir/report.json")

if ! $spread; then
  launch "$dir/log/train" \
    speakerbox plda-self-train "${hints[@]}" "${clustering[@]}" "${model[@]}" "${results[@]}" "$vectors" "$dir/final.h5"
else
  mkdir -p "$dir/round0"
  launch "$dir/log/init" speakerbox clusters-init "${hints[@]}" "$vectors" "$dir/round0/clusters.h5"
  for ((round = 1; ; round++)); do
    last=$dir/round$((round - 1)) here=$dir/round$round
    mkdir -p "$here"
    launch --jobs "$nj" "$dir/log/search$round" \
      speakerbox clusters-search --job="$JOB/$nj" "$last/clusters.h5" "$here/neighbours.$JOB.h5"
    launch "$dir/log/update$round" \
      speakerbox clusters-update --neighbours="$here/neighbours.$JOB.h5" "${clustering[@]}" \
      --write-labels="$here/utt2spk" --report="$here/clustering.json" "$vectors" "$last/clusters.h5" "$here/clusters.h5"
    ! grep -q '"finished": true' "$here/clustering.json" || break
  done
  launch "$dir/log/train" \
    speakerbox clusters-finish "${model[@]}" "${results[@]}" "$vectors" "$here/clusters.h5" "$dir/final.h5"
fi
say "$(sed -n 's/^[a-z-]*: \(about [0-9]* speakers.*\)/\1/p' "$dir/log/train.log")"
