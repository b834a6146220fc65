#!/usr/bin/env bash
# Ours: how much each way of training leans on motion, with flow that is far apart, noise or frozen.
source "$(dirname "$0")/common.sh"
figures=JF,image_share
train video data=video
train video_motion_dropped data=video_motion_dropped
train stills data=stills
train stills_then_video data=video 'weights="${oc.env:MOVOS_TRAINED}/stills/seed${seed}/weights.safetensors"'
train collaborative data=collaborative
trainings=video,video_motion_dropped,stills_then_video,collaborative
tests=(protocol=flow,selection benchmark="${BENCHMARKS:-davis16}")
table=tmo_bad_flow/gap test_trained $trainings flow_gap=1,10 "${tests[@]}"
table=tmo_bad_flow/none test_trained $trainings flow=noise,frozen "${tests[@]}"
