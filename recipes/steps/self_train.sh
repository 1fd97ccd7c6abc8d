#!/usr/bin/env bash
# Learn PLDA from unlabelled vectors as a chain of small commands. The model is that of plda-self-train.
# Leaves <dir>/transform.h5, <dir>/final.h5, and in <dir>/round<r>/ the round's similarity.h5, clusters (utt2spk),
# clustering.json and plda.h5. Running it again does only what is missing or stale.
#
# Usage: self_train.sh [options] <vectors> <dir>
#  e.g.: self_train.sh --preset paper --nj 8 scp:ivectors.scp exp/plda

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
preset=default       # default or paper.
rounds=              # 3, or 5 for the paper preset.
beta=                # Weight of the previous similarity, if not the preset's.
rank=                # Most speaker directions, if not the preset's.
clusterer=ap         # ap or ahc.
max_iter=            # Most iterations of affinity propagation.
damping=             # Its weight of the old messages.
preference_quantile= # Its preference, as a quantile of the similarities, if not the median.
threshold=           # Where average linkage stops merging.
num_speakers=        # About how many clusters to find.
utt2dur=             # Durations of the vectors.
utt2reco=            # The recording of each vector.
known=               # An utt2spk file for some of the vectors.
adapt=               # An out-of-domain model to start from.
parse_options "$@"
((${#args[@]} == 2)) || usage
vectors=${args[0]} dir=${args[1]}
preset=${preset,,}
case $preset in
  default) drop_channels=true rounds=${rounds:-3} ;;
  paper) drop_channels=false rounds=${rounds:-5} ;;
  *) die "--preset is default or paper, not '$preset'" ;;
esac
[[ $rounds =~ ^[1-9][0-9]*$ ]] || die "--rounds takes a whole number from 1 up, not '$rounds'"
# Refuse now what a command would refuse only after minutes of clustering.
[[ $vectors != - && $vectors != *:- ]] || die "the vectors are read many times, so they cannot come from standard input"
[[ ! -e $dir || -d $dir ]] || die "$dir is not a folder. The vectors come first, then the folder for the results."
[[ $clusterer == ap || $clusterer == ahc ]] || die "--clusterer is ap or ahc, not '$clusterer'"
[[ $rank =~ ^([1-9][0-9]*)?$ ]] || die "--rank takes a whole number from 1 up, not '$rank'"
[[ $beta =~ ^(0?\.[0-9]+|0|1|1\.0+)?$ ]] || die "--beta takes a number from 0 to 1, not '$beta'"
[[ $preset != paper || -z $utt2dur ]] || die "the paper's method does not use durations; leave out --utt2dur"
for file in "$utt2dur" "$utt2reco" "$known" "$adapt"; do
  [[ -z $file || $file == *\| || -r $file ]] || die "cannot read $file"
done

mkdir -p "$dir/round1"
launch "$dir/log/whiten" \
  speakerbox whiten --train="$vectors" --drop-channels="$drop_channels" --write-transform="$dir/transform.h5"
launch "$dir/log/similarity1" \
  speakerbox similarity-init --preset="$preset" --transform="$dir/transform.h5" "$vectors" "$dir/round1/similarity.h5"

for ((round = 1; ; round++)); do
  here=$dir/round$round neighbours=()
  if $spread; then
    launch --jobs "$nj" "$dir/log/neighbours$round" \
      speakerbox neighbours-find --job="$JOB/$nj" --similarity="$here/similarity.h5" "$vectors" "$here/neighbours.$JOB.h5"
    neighbours=(--neighbours="$here/neighbours.$JOB.h5")
  fi
  launch "$dir/log/cluster$round" \
    speakerbox "$clusterer-cluster" --similarity="$here/similarity.h5" "${neighbours[@]}" \
    ${max_iter:+--max-iter="$max_iter"} ${num_speakers:+--num-speakers="$num_speakers"} \
    ${damping:+--damping="$damping"} ${threshold:+--threshold="$threshold"} \
    ${preference_quantile:+--preference-quantile="$preference_quantile"} \
    --report="$here/clustering.json" "$vectors" "$here/utt2spk"
  launch "$dir/log/plda$round" \
    speakerbox plda-train --preset="$preset" --transform="$dir/transform.h5" --similarity="$here/similarity.h5" \
    ${rank:+--rank="$rank"} ${utt2dur:+--utt2dur="$utt2dur"} ${known:+--known="$known"} ${adapt:+--adapt="$adapt"} \
    --write-labels="$here/trained.utt2spk" "$vectors" "$here/utt2spk" "$here/plda.h5"
  say "round $round: $(sed -n 's/^[a-z]*-cluster: \([0-9]* vectors in [^;]*\).*/\1/p' "$dir/log/cluster$round.log")"
  ((round < rounds)) || break
  mkdir -p "$dir/round$((round + 1))"
  launch "$dir/log/similarity$((round + 1))" \
    speakerbox similarity-update --preset="$preset" ${beta:+--beta="$beta"} \
    "$here/plda.h5" "$vectors" "$here/similarity.h5" "$dir/round$((round + 1))/similarity.h5"
done
merge "$dir/final.h5" "$here/plda.h5"
