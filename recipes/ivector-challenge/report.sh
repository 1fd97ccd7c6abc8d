# shellcheck shell=bash
# results.md for run.sh. The figures written out here are the papers' own, on NIST's data; every other is measured.
# shellcheck disable=SC2154

# The main systems on the evaluation subset, or on the progress subset of a key that has no other.
main_table() {
  local key=$data/key.eval name systems=()
  [[ -f $key ]] || key=$data/key.prog
  [[ -f $key ]] || return 0
  for name in baseline ehu-fusion default supervised; do
    [[ ! -f $exp/scores/$name.txt ]] || systems+=("$name=$exp/scores/$name.txt")
  done
  launch --once "$exp/log/report" speakerbox scores-report --subset --baseline=baseline --plot="$exp/official.png" \
    --title="Official trials (${key##*.})" "$key" "${systems[@]}" \> "$exp/stages/9/table.md"
}

_heading() {
  printf '\n## %s\n\n%s\n\n' "$1" "$2"
  echo '| System | In the paper | Progress minDCF | Evaluation minDCF | Evaluation EER (%) | *Published minDCF* |'
  echo '|---|---|--:|--:|--:|--:|'
}

# _row SYSTEM NAME-IN-THE-PAPER PUBLISHED
_row() {
  local figures
  for figures in "$exp"/stages/*/"$1.figures"; do
    [[ -f $figures ]] || continue
    awk -v row="| $1 | $2" -v published="${3:+*$3*}" '{ cost[$1] = $2; eer[$1] = $3 }
      END { print row, "|", cost["prog"], "|", cost["eval"], "|", eer["eval"], "|", published, "|" }' "$figures"
  done
}

# _range_row X:Y SUFFIX NAME-SUFFIX PUBLISHED
_range_row() {
  scale_range "$1"
  _row "$name$2" "W$1$3" "$4"
}

# _stage_rows N NAME-IN-THE-PAPER PUBLISHED: every system of a stage.
_stage_rows() {
  local name
  while read -r name; do _row "${name%.figures}" "$2" "$3"; done \
    < <(find "$exp/stages" -path "*/$1/*.figures" -printf '%f\n' | sort -V)
}

# _beside TABLE EER...: a table of scores-report, with the published EERs as one more column.
_beside() {
  awk -v list="${*:2}" 'BEGIN { split(list, eer) }
    !/^\|/ { print; next }
    { print $0, (NR == 1 ? "*Published EER (%)*" : NR == 2 ? "--:" : (NR - 2) in eer ? "*" eer[NR - 2] "*" : ""), "|" }' "$1"
}

_official_tables() {
  local i name published
  printf '## Official trials\n\n%s\n\n%s\n\n![DET curves](official.png)\n' \
    "Of these, only the supervised system sees the development speakers." "$(cat "$exp/stages/9/table.md")"

  _heading "Penagarikano et al., Table 1: eigenvector ranges" \
    "minDCF is the least Pmiss + 100 Pfa. Published figures are for the progress subset unless marked."
  _row baseline W1:600 0.386
  published=(0.384 0.379 0.376 0.390 0.499 0.710 0.630 0.847)
  for i in "${!table1_ranges[@]}"; do _range_row "${table1_ranges[i]}" "" "" "${published[i]}"; done

  _heading "Penagarikano et al., Table 2: logistic regression" \
    "The paper does not give its regulariser's scale. Ours is scikit-learn's 1/C, and 0 trains as 0.001."
  _range_row 1:300 -lr " + LR, 0" 0.326
  published=(0.330 0.334 0.343)
  for i in "${!table2_lambdas[@]}"; do
    _range_row 1:300 "-lr${table2_lambdas[i]}" " + LR, ${table2_lambdas[i]}" "${published[i]}"
  done

  _heading "Penagarikano et al., Table 3: fusion" "The fusions are plain sums of the logistic regressions' scores."
  _row baseline Baseline 0.386
  _range_row 1:300 "" "" 0.376
  for i in "${fusion_sizes[@]}"; do _range_row "1:$i" -lr " + LR" "$( ((i != 300)) || echo 0.326)"; done
  _row pair-fusion "W1:600 + LR and W1:300 + LR" "better than either"
  _row ehu-fusion Fusion "0.302; evaluation 0.294"

  _heading "Penagarikano et al., sections 3.4 and 3.5: networks and LDA" \
    "The paper gives no figures. A name ends in its number of neighbours or classes. Only lda-supervised uses labels."
  _row baseline Baseline 0.386
  _stage_rows 10 "Neural network" "no gain"
  _stage_rows 4 "Direct estimate" "a small gain"
  _stage_rows 11 "Estimate by clustering" "no gain"
  _row lda-supervised "" ""

  _heading "PLDA on the official trials" "Neither paper reports these. Only the supervised system uses labels."
  for name in paper-round1 default supervised; do _row "$name" "" ""; done
}

_tables() {
  if [[ -f $data/key.h5 ]]; then
    _official_tables
  else
    echo "The corpus has no trial key, so the official trials are scored, in \`scores/\`, but not measured."
  fi
  printf '\n## %s\n\n%s\n\n' "Liu, Yu and Li, Table 3 and Figure 3: single enrolment" \
    "Every pair of model vectors. Training is on the same vectors, without labels, with at most $max_iter clustering iterations."
  _beside "$exp/stages/7/table.md" 6.52 5.67 5.02 4.60 4.28 4.18
  printf '\n![DET curves by round](single-enrolment.png)\n'
  printf '\n## %s\n\n%s\n\n' "Liu, Yu and Li, Table 4: multiple enrolment" \
    "Each speaker enrols with all its model vectors but the last. Training is one round on the development set."
  _beside "$exp/stages/8/table.md" 2.68 2.37 2.22 2.07
  printf '\n![DET curves by scoring method](multiple-enrolment.png)\n'
}

report() {
  local about="**Measured on a simulated stand-in, not on NIST's data.** The figures check the recipe and do not reproduce the papers'."
  [[ -z $corpus ]] || about="Measured on the corpus in $(code "$files")."
  about+=" It has $(size dev) development, $(size model) model and $(size test) test vectors of $(size dim) dimensions."
  about+=$'\n\n*Columns in italics are what the papers published for NIST\'s data.* All others were measured by this run.'
  about+=" Submission files are in \`submission/\`."
  _tables | write_results "The i-vector challenge" "$about"
}
