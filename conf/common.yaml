# What train, eval and flow share.
defaults:
  - _self_
  - override /hydra/job_logging: none

seed: 0

paths:
  data: ${oc.env:MOVOS_DATA,data}
  cache: ${default_cache:}  # $MOVOS_CACHE, else the user's cache folder
  output: outputs
  # A data set that does not lie in paths.data under its usual name:
  davis: null
  davis17: null
  duts: null
  fbms: null
  youtube_objects: null
  long_videos: null
  voc: null

hydra:
  run:
    dir: ${paths.output}/${hydra.job.name}/${run_stamp:}
  sweep:
    dir: ${paths.output}/${hydra.job.name}/${run_stamp:}
  # Hydra would write these before movos has seen whether the folder holds another run.
  output_subdir: null
  callbacks:
    record_sweep:
      _target_: movos.commands.sweep_plan.RecordSweep
