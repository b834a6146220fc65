#!/usr/bin/env bash
# TMO, Table I: three ways to train, each tested with flow and with the image. Arguments go to every training run.
set -euo pipefail
out=outputs/tmo_table1
train() { movos train +exp=tmo_rn101 benchmark=none "$@"; }
train data=video hydra.run.dir=$out/video "$@"
train data=stills hydra.run.dir=$out/stills "$@"
train data=video weights=$out/stills/weights.safetensors hydra.run.dir=$out/stills_then_video "$@"
train data=collaborative hydra.run.dir=$out/collaborative "$@"
weights=$(echo $out/{video,stills_then_video,collaborative}/weights.safetensors | tr ' ' ,)
movos eval -m weights="$weights" protocol=flow,image benchmark="${BENCHMARKS:-davis16,fbms,youtube_objects}" \
    hydra.sweep.dir=$out/scores
movos table $out/scores
