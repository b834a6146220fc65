"""Finding every object that moves by itself: `--objects all`."""
