"""The LightningModules and what feeds them. The only importers of Lightning."""
