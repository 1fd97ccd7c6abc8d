#!/usr/bin/env bash
# Learn PLDA from unlabelled vectors. The model is that of plda-self-train, however many jobs there are.
# Leaves <dir>/final.h5, and what self_train_default.sh or self_train_paper.sh says beside it.
# Running it again does only what is missing or stale.
#
# Usage: self_train.sh [options] <vectors> <dir>
#  e.g.: self_train.sh --preset paper --nj 8 scp:ivectors.scp exp/plda

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
preset=default       # default or paper.
rounds=              # Most rounds, if not the preset's.
beta=                # Weight of the previous round, if not the preset's.
rank=                # Most speaker directions, if not the preset's.
clusterer=           # ap or ahc, if not the preset's own.
max_iter=            # Most iterations of affinity propagation.
damping=             # Its weight of the old messages.
preference_quantile= # Its preference, as a quantile of the similarities, if not the median.
threshold=           # Where average linkage stops merging.
num_speakers=        # About how many clusters to find.
utt2dur=             # Durations of the vectors.
utt2reco=            # The recording of each vector.
known=               # An utt2spk file for some of the vectors.
adapt=               # An out-of-domain model to blend in.
parse_options "$@"
((${#args[@]} == 2)) || usage
vectors=${args[0]} dir=${args[1]} preset=${preset,,}

# Refuse now what a command would refuse only after minutes of clustering.
[[ $preset == default || $preset == paper ]] || die "--preset is default or paper, not '$preset'"
[[ $vectors != - && $vectors != *:- ]] || die "the vectors are read many times, so they cannot come from standard input"
[[ ! -e $dir || -d $dir ]] || die "$dir is not a folder. The vectors come first, then the folder for the results."
[[ $clusterer =~ ^(ap|ahc)?$ ]] || die "--clusterer is ap or ahc, not '$clusterer'"
[[ $rounds =~ ^([1-9][0-9]*)?$ ]] || die "--rounds takes a whole number from 1 up, not '$rounds'"
[[ $rank =~ ^([1-9][0-9]*)?$ ]] || die "--rank takes a whole number from 1 up, not '$rank'"
[[ $beta =~ ^(0?\.[0-9]+|0|1|1\.0+)?$ ]] || die "--beta takes a number from 0 to 1, not '$beta'"
for file in "$utt2dur" "$utt2reco" "$known" "$adapt"; do
  [[ -z $file || $file == *\| || -r $file ]] || die "cannot read $file"
done

# shellcheck disable=SC2034
{
  hints=(${utt2reco:+--utt2reco="$utt2reco"} ${utt2dur:+--utt2dur="$utt2dur"} ${known:+--known="$known"})
  model=(${rank:+--rank="$rank"} ${adapt:+--adapt="$adapt"})
  clustering=(${max_iter:+--max-iter="$max_iter"} ${damping:+--damping="$damping"}
    ${num_speakers:+--num-speakers="$num_speakers"} ${threshold:+--threshold="$threshold"}
    ${preference_quantile:+--preference-quantile="$preference_quantile"})
}
# shellcheck source=/dev/null
. "$steps/self_train_$preset.sh"
