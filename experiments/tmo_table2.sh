#!/usr/bin/env bash
# TMO, Table II: video only, with and without motion dropped at random. Arguments go to every training run.
set -euo pipefail
out=outputs/tmo_table2
movos train -m +exp=tmo_rn101 benchmark=none data=video,video_motion_dropped hydra.sweep.dir=$out "$@"
movos eval -m weights=$out/0/weights.safetensors,$out/1/weights.safetensors protocol=flow,image \
    benchmark="${BENCHMARKS:-davis16,fbms,youtube_objects}" hydra.sweep.dir=$out/scores
movos table $out/scores
