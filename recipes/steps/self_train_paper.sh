# shellcheck shell=bash disable=SC2154
# Liu, Yu and Li's loop, for self_train.sh. Leaves <dir>/transform.h5, and in <dir>/round<r>/ the round's
# similarity.h5, clusters (utt2spk), clustering.json and plda.h5.

[[ -z $utt2dur$utt2reco ]] || die "the paper's method does not use durations or recordings"
mkdir -p "$dir/round1"
launch "$dir/log/whiten" speakerbox whiten --train="$vectors" --write-transform="$dir/transform.h5"
launch "$dir/log/similarity1" \
  speakerbox similarity-init --preset=paper --transform="$dir/transform.h5" "$vectors" "$dir/round1/similarity.h5"

for ((round = 1; ; round++)); do
  here=$dir/round$round next=$dir/round$((round + 1)) neighbours=() extremes=()
  if $spread; then
    launch --jobs "$nj" "$dir/log/neighbours$round" \
      speakerbox neighbours-find --job="$JOB/$nj" --similarity="$here/similarity.h5" "$vectors" "$here/neighbours.$JOB.h5"
    neighbours=(--neighbours="$here/neighbours.$JOB.h5")
  fi
  launch "$dir/log/cluster$round" \
    speakerbox "${clusterer:-ap}-cluster" --similarity="$here/similarity.h5" "${neighbours[@]}" "${clustering[@]}" \
    --report="$here/clustering.json" "$vectors" "$here/utt2spk"
  launch "$dir/log/plda$round" \
    speakerbox plda-train --preset=paper --transform="$dir/transform.h5" --similarity="$here/similarity.h5" \
    "${hints[@]}" "${model[@]}" --write-labels="$here/trained.utt2spk" "$vectors" "$here/utt2spk" "$here/plda.h5"
  say "round $round: $(sed -n 's/^[a-z]*-cluster: \([0-9]* vectors in [^;]*\).*/\1/p' "$dir/log/cluster$round.log")"
  ((round < ${rounds:-5})) || break

  mkdir -p "$next"
  if $spread; then
    launch --jobs "$nj" "$dir/log/extremes$round" \
      speakerbox similarity-extremes --job="$JOB/$nj" "$here/plda.h5" "$vectors" "$here/extremes.$JOB.h5"
    extremes=(--extremes="$here/extremes.$JOB.h5")
  fi
  launch "$dir/log/similarity$((round + 1))" \
    speakerbox similarity-update --preset=paper ${beta:+--beta="$beta"} "${extremes[@]}" \
    "$here/plda.h5" "$vectors" "$here/similarity.h5" "$next/similarity.h5"
done
merge "$dir/final.h5" "$here/plda.h5"
