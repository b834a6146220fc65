"""The command line, one file a command. The only importers of Hydra."""
