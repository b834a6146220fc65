# Other keys go to Lightning's Trainer, such as +trainer.num_nodes=2.
_target_: movos.training.runs.create_trainer
accelerator: auto
devices: 1  # More than one is DDP.
precision: 32-true  # Or auto: bf16-mixed where that is fast.
max_steps: 128000
accumulate_grad_batches: 1
save_every: 2000  # Steps between checkpoints, and between scores on the held-out videos.
log_every_n_steps: 20
