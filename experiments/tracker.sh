#!/usr/bin/env bash
# What each part of the tracker adds: each row leaves one out. It uses training videos that the network has not seen.
small_stride=4
source "$(dirname "$0")/common.sh"
network=("${arguments[@]}")
if ! $given; then
    movos train +exp=fast data.hold_out_every=5 trainer.max_steps=1600 benchmark=none "$@" \
        hydra.run.dir="$MOVOS_TRAINED/held_out"
    network=(weights="$MOVOS_TRAINED/held_out/weights.safetensors")
fi
# row NAME OVERRIDE...: as a sweep of one job, so that a finished row is not done again.
row() { movos eval -m benchmark=davis16_held_out "${test_scale[@]}" "${network[@]}" "${@:2}" hydra.sweep.dir="$out/$table/$1"; }
row best tracker=best
row network
for change in tracker.vote=false tracker.references=1 tracker.redraw=false tracker.margin=0 crf=pairwise; do
    row "best_$change" tracker=best "$change"
done
movos table "$out/$table" --figures JF,J_mean,F_mean

# From a given mask no network is involved, so all training videos serve.
for change in tracker=mask tracker.margin=0; do
    movos eval -m tracker=mask benchmark.split=train stride=5 tracker.size=448 "$change" \
        hydra.sweep.dir="$out/${table}_mask/$change"
done
movos table "$out/${table}_mask" --figures JF,J_mean,F_mean
