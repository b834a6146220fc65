# Sourced by each sweep. README.md explains SCALE, SEEDS, BENCHMARKS, LAUNCHER and OUT.
set -euo pipefail
scale=${SCALE:-paper}
seeds=${SEEDS:-0}
out=${OUT:-outputs/$scale}
launcher=hydra/launcher=${LAUNCHER:-basic}
table=$(basename "$0" .sh)
export MOVOS_TRAINED=$out/trained

case $scale in
paper) train_scale=() test_scale=() ;;
small) train_scale=(+scale=small) test_scale=(stride="${small_stride:-10}") BENCHMARKS=${BENCHMARKS:-davis16} ;;
*) echo "SCALE is paper or small, not $scale." >&2 && exit 2 ;;
esac

# With weights=W, a sweep tests those weights, and trains nothing.
arguments=("$@")
if [[ " $*" == *" weights="* ]]; then given=true; else given=false; fi

# train NAME OVERRIDE...: one run for each seed. Finished runs are not done again, so the tables share them.
train() {
    $given || movos train -m "$launcher" seed="$seeds" +exp=tmo_rn101 benchmark=none "${train_scale[@]}" "${@:2}" "${arguments[@]}" \
        hydra.sweep.dir="$MOVOS_TRAINED/$1" 'hydra.sweep.subdir=seed${seed}'
}

# sweep OVERRIDE...: prints the table even if a job failed.
sweep() {
    local status=0
    movos eval -m "$launcher" seed="$seeds" table="$table" "${test_scale[@]}" "$@" hydra.sweep.dir="$out/$table" || status=$?
    movos table "$out/$table" ${figures:+--figures "$figures"}
    return $status
}

# test_trained NAMES OVERRIDE...: tests what `train` made.
test_trained() {
    if $given; then
        sweep "${@:2}" "${arguments[@]}"
    else
        sweep +training="$1" 'weights="${oc.env:MOVOS_TRAINED}/${training}/seed${seed}/weights.safetensors"' "${@:2}"
    fi
}
