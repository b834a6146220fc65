"""Semi-supervised VOS: trackers, and propagating prompts through a video with them."""
