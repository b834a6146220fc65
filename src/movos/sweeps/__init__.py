"""What runs and sweeps leave on disk, and the tables, plots and reports that are made of it."""
