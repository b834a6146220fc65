# What train, eval and flow share. Their options and defaults are in src/movos/cli/schemas.py and config.py.
defaults:
  - _self_
  - override /hydra/job_logging: none

hydra:
  run:
    dir: ${paths.output}/${hydra.job.name}/${run_stamp:}
  sweep:
    dir: ${paths.output}/${hydra.job.name}/${run_stamp:}
  # Hydra would write these before movos has seen whether the folder holds another run.
  output_subdir: null
  callbacks:
    record_sweep:
      _target_: movos.cli.sweep.RecordSweep
