#!/usr/bin/env bash
# The CRF paper's Table 1: one more term in each row. Arguments go to every evaluation.
set -euo pipefail
out=outputs/crf_table1
movos eval -m +exp=crf crf=unary,pairwise,higher_order benchmark="${BENCHMARKS:-davis16,youtube_objects}" \
    hydra.sweep.dir=$out "$@"
movos table $out
