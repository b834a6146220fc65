#!/usr/bin/env bash
# TMO, Table III: the six test protocols. Arguments, such as weights=W, go to every evaluation.
set -euo pipefail
out=outputs/tmo_table3
movos eval -m protocol=flow,image,input_fusion,feature_fusion,output_fusion,selection \
    benchmark="${BENCHMARKS:-davis16,fbms,youtube_objects}" hydra.sweep.dir=$out "$@"
movos table $out
