#!/usr/bin/env bash
# From a Kaldi data folder to <dir>/feats.scp: normalised features of the speech frames, ready for the UBM.
# The defaults are those of Liu, Yu and Li, except that speech is found by energy and there are no tandem features.
#
# Usage: make_features.sh [options] <data-dir> <dir>
#  e.g.: make_features.sh --vad phones --tandem true data/dev exp/feats/dev
#        make_features.sh --vad phones --tandem-pca exp/feats/dev/tandem.h5 data/eval exp/feats/eval

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
mfcc_config=$root/conf/mfcc-16k.conf # Options of compute-mfcc-feats; conf/mfcc-8k.conf suits telephone speech.
vad_config=$root/conf/vad.conf       # Options of compute-vad.
delta_order=1                        # The highest derivative to append.
delta_window=2                       # Frames on each side in a derivative.
norm=warp                            # warp, cmn (subtract a centred 300-frame mean) or none.
vad=energy                           # energy, phones or none.
labels=                              # Your recogniser's labels: ctm:FILE, mlf:FILE or htk:FOLDER. Implies --vad phones.
non_speech=                          # Its labels of silence and noise, with commas between, if not the usual ones.
posteriors=                          # Its phone-state posteriors: a table of matrices, htk:LIST or htk:FOLDER.
tandem=false                         # Append tandem features, and leave their PCA in <dir>/tandem.h5.
tandem_pca=                          # Append tandem features with this PCA, trained on another set.
tandem_dim=52                        # The dimension of a new PCA.
write_posteriors=false               # Also write <dir>/posteriors.scp, for the same frames as the features.
skip_bad=false                       # Leave out unreadable, empty or silent utterances instead of failing.
parse_options "$@"
((${#args[@]} == 2)) || usage
data=${args[0]} dir=${args[1]}
[[ -f $data/wav.scp ]] || die "$data/wav.scp is missing"
[[ $norm =~ ^(warp|cmn|none)$ ]] || die "--norm takes warp, cmn or none, not '$norm'"
[[ $vad =~ ^(energy|phones|none)$ ]] || die "--vad takes energy, phones or none, not '$vad'"
[[ -z $labels ]] || vad=phones
[[ -z $tandem_pca ]] || tandem=true
needs_posteriors=false
if $tandem || $write_posteriors; then needs_posteriors=true; fi
$needs_posteriors || [[ -z $posteriors ]] || die "--posteriors is for --tandem, --tandem-pca or --write-posteriors"
[[ $vad == phones || -z $non_speech ]] || die "--non-speech is for --vad phones or --labels"
[[ -r $mfcc_config ]] || die "cannot read the options file $mfcc_config"
mkdir -p -- "$dir"
dir=$(cd -- "$dir" && pwd) # The scp files must work from any folder.

# On short utterances, threads spend their time waiting for Python's lock. So one local job becomes one for each core.
if ((nj == 1)) && [[ $cmd == "speakerbox launch" ]]; then
  list=$data/segments
  [[ -f $list ]] || list=$data/wav.scp
  nj=$((1 + $(wc -l <"$list") / 500))
  ((nj <= $(nproc))) || nj=$(nproc)
fi

# The built-in recogniser supplies whatever the user has not, in one pass.
if [[ ($vad == phones && -z $labels) || ($needs_posteriors == true && -z $posteriors) ]]; then
  outputs=("$dir/phones.$JOB.ctm")
  if $needs_posteriors && [[ -z $posteriors ]]; then outputs+=("ark,scp:$dir/states.$JOB.ark,$dir/states.$JOB.scp"); fi
  channel=$(config_number "$mfcc_config" channel)
  launch --once --jobs "$nj" "$dir/log/phones" speakerbox phones-recognise --job="$JOB/$nj" \
    ${channel:+--channel="$channel"} --skip-bad="$skip_bad" "$data" "${outputs[@]}"
  merge "$dir/phones.ctm" "$dir/phones.$JOB.ctm"
  labels=${labels:-ctm:$dir/phones.ctm}
  if ((${#outputs[@]} == 2)); then
    merge "$dir/states.scp" "$dir/states.$JOB.scp"
    posteriors=scp:$dir/states.scp
  fi
fi

if $tandem && [[ -z $tandem_pca ]]; then
  tandem_pca=$dir/tandem.h5
  launch --once --jobs "$nj" "$dir/log/tandem_stats" \
    speakerbox tandem-acc-stats --job="$JOB/$nj" --data="$data" --skip-bad="$skip_bad" "$posteriors" "$dir/tandem.$JOB.h5"
  launch --once "$dir/log/tandem_train" speakerbox tandem-train --dim="$tandem_dim" "$dir/tandem.$JOB.h5" "$tandem_pca"
fi

options=(--config="$mfcc_config" --config="$vad_config" --vad="$vad" --skip-bad="$skip_bad")
options+=(--delta-order="$delta_order" --delta-window="$delta_window" --norm="$norm" --cmn-window=300 --center=true)
if [[ $vad == phones ]]; then options+=(--labels="$labels" ${non_speech:+--non-speech="$non_speech"}); fi
if $needs_posteriors; then options+=(--posteriors="$posteriors"); fi
if $tandem; then options+=(--tandem="$tandem_pca"); fi
if $write_posteriors; then options+=(--write-posteriors="ark,scp:$dir/posteriors.$JOB.ark,$dir/posteriors.$JOB.scp"); fi
launch --once --jobs "$nj" "$dir/log/feats" \
  speakerbox compute-feats --job="$JOB/$nj" "${options[@]}" "$data" "ark,scp:$dir/feats.$JOB.ark,$dir/feats.$JOB.scp"

merge "$dir/feats.scp" "$dir/feats.$JOB.scp"
if $write_posteriors; then merge "$dir/posteriors.scp" "$dir/posteriors.$JOB.scp"; else rm -f -- "$dir/posteriors.scp"; fi
skipped=$(awk '/^compute-feats: warning: skipped / { n++ } END { print n + 0 }' "$dir"/log/feats.[0-9]*.log)
[[ -s $dir/feats.scp ]] || die "all $skipped utterances of $data were skipped; see $dir/log"
say "$(wc -l <"$dir/feats.scp") utterances done, $skipped skipped: $dir/feats.scp"
