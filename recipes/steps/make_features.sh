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
max_bad_share=0.0                    # Leave them out, but fail above this share. They are listed in <dir>/skipped.
downmix=false                        # Average the channels of a recording that has several.
parse_options "$@"
((${#args[@]} == 2)) || usage
data=${args[0]} dir=${args[1]}
[[ -f $data/wav.scp ]] || die "$data/wav.scp is missing"
[[ $norm =~ ^(warp|cmn|none)$ ]] || die "--norm takes warp, cmn or none, not '$norm'"
[[ $vad =~ ^(energy|phones|none)$ ]] || die "--vad takes energy, phones or none, not '$vad'"
if [[ -n $labels && $vad != phones ]]; then unused "with --labels, which detect the speech" vad && vad=phones; fi
if [[ -n $tandem_pca ]]; then unused "with --tandem-pca" tandem_dim && tandem=true; fi
$tandem || unused "without --tandem" tandem_dim
[[ $vad == energy ]] || unused "without --vad energy" vad_config
((delta_order)) || unused "with --delta-order 0" delta_window
needs_posteriors=false
if $tandem || $write_posteriors; then needs_posteriors=true; fi
$needs_posteriors || [[ -z $posteriors ]] || die "--posteriors is for --tandem, --tandem-pca or --write-posteriors"
[[ $vad == phones || -z $non_speech ]] || die "--non-speech is for --vad phones or --labels"
[[ -r $mfcc_config ]] || die "cannot read the options file $mfcc_config"
if $skip_bad && [[ $max_bad_share == 0.0 ]]; then max_bad_share=1; fi
audio=(--max-bad-share="$max_bad_share")
if $downmix; then audio+=(--downmix=true); fi
mkdir -p -- "$dir"
dir=$(cd -- "$dir" && pwd) # The scp files must work from any folder.

# On short utterances, threads spend their time waiting for Python's lock. So one local job becomes one for each core.
if ((nj == 1)) && [[ $cmd == "speakerbox launch" ]]; then
  list=$data/segments
  [[ -f $list ]] || list=$data/wav.scp
  nj=$((1 + $(wc -l <"$list") / 500))
  ((nj <= cores)) || nj=$cores
fi

# The built-in recogniser supplies whatever the user has not, in one pass.
if [[ ($vad == phones && -z $labels) || ($needs_posteriors == true && -z $posteriors) ]]; then
  outputs=("$dir/phones.$JOB.ctm")
  if $needs_posteriors && [[ -z $posteriors ]]; then outputs+=("ark,scp:$dir/states.$JOB.ark,$dir/states.$JOB.scp"); fi
  channel=$(speakerbox config-value compute-feats "$mfcc_config" channel)
  mix=$(speakerbox config-value compute-feats "$mfcc_config" downmix)
  launch --jobs "$nj" "$dir/log/phones" speakerbox phones-recognise --job="$JOB/$nj" \
    ${channel:+--channel="$channel"} ${mix:+--downmix="$mix"} "${audio[@]}" "$data" "${outputs[@]}"
  merge "$dir/phones.ctm" "$dir/phones.$JOB.ctm"
  labels=${labels:-ctm:$dir/phones.ctm}
  if ((${#outputs[@]} == 2)); then
    merge "$dir/states.scp" "$dir/states.$JOB.scp"
    posteriors=scp:$dir/states.scp
  fi
fi

if $tandem && [[ -z $tandem_pca ]]; then
  tandem_pca=$dir/tandem.h5
  launch --jobs "$nj" "$dir/log/tandem_stats" speakerbox tandem-acc-stats --job="$JOB/$nj" \
    --data="$data" --max-bad-share="$max_bad_share" "$posteriors" "$dir/tandem.$JOB.h5"
  launch "$dir/log/tandem_train" speakerbox tandem-train --dim="$tandem_dim" "$dir/tandem.$JOB.h5" "$tandem_pca"
fi

options=(--config="$mfcc_config" --config="$vad_config" --vad="$vad" "${audio[@]}")
options+=(--delta-order="$delta_order" --norm="$norm")
if ((delta_order)); then options+=(--delta-window="$delta_window"); fi
if [[ $norm == cmn ]]; then options+=(--cmn-window=300 --center=true); fi
if [[ $vad == phones ]]; then options+=(--labels="$labels" ${non_speech:+--non-speech="$non_speech"}); fi
if $needs_posteriors; then options+=(--posteriors="$posteriors"); fi
if $tandem; then options+=(--tandem="$tandem_pca"); fi
if $write_posteriors; then options+=(--write-posteriors="ark,scp:$dir/posteriors.$JOB.ark,$dir/posteriors.$JOB.scp"); fi
launch --jobs "$nj" "$dir/log/feats" speakerbox compute-feats --job="$JOB/$nj" "${options[@]}" \
  --write-skipped="$dir/skipped.$JOB" "$data" "ark,scp:$dir/feats.$JOB.ark,$dir/feats.$JOB.scp"
launch "$dir/log/skipped" speakerbox skipped-merge --max-bad-share="$max_bad_share" "$data" "$dir/skipped.$JOB" "$dir/skipped"

merge "$dir/feats.scp" "$dir/feats.$JOB.scp"
if $write_posteriors; then merge "$dir/posteriors.scp" "$dir/posteriors.$JOB.scp"; else rm -f -- "$dir/posteriors.scp"; fi
skipped=$(wc -l <"$dir/skipped")
[[ -s $dir/feats.scp ]] || die "all $skipped utterances of $data were skipped; see $dir/log"
say "$(wc -l <"$dir/feats.scp") utterances done, $skipped skipped: $dir/feats.scp"
