"""From weights and frames to masks."""
