"""Running a network as quickly as the hardware allows."""
