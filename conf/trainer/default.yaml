# Other keys go to Lightning's Trainer, such as +trainer.gradient_clip_val=1.
_target_: movos.create_trainer
accelerator: auto
devices: 1  # More than one is DDP.
precision: auto  # bf16-mixed where that is fast. The papers' code trains in 32-true.
max_steps: 128000
accumulate_grad_batches: 1
save_every: 2000  # Steps between checkpoints, and between scores on the held-out videos.
log_every_n_steps: 20
