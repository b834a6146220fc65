#!/usr/bin/env bash
# TMO, Tables V to VII: TMO (flow) and TMO++ (selection) on every benchmark. Arguments go to every evaluation.
set -euo pipefail
out=outputs/tmo_tables5to7
movos eval -m protocol=flow,selection tta=none,paper \
    benchmark="${BENCHMARKS:-davis16,fbms,youtube_objects,long_videos}" hydra.sweep.dir=$out "$@"
movos table $out
