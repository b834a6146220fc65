#!/usr/bin/env bash
# TMO, Tables V to VII: both backbones, with and without selection and augmentation, on every benchmark.
source "$(dirname "$0")/common.sh"
figures=JF,J_mean,F_mean,fps
train collaborative data=collaborative
# The small scale's rates name DINOv2's layers.
train mitb1 data=collaborative backbone=mit_b1 ${train_scale:+'~optimisation.rates.motion_encoder'}
test_trained collaborative,mitb1 protocol=flow,selection tta=none,paper \
    benchmark="${BENCHMARKS:-davis16,fbms,youtube_objects,long_videos}"
