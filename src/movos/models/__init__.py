"""Networks. They hold weights only: state for one video lives elsewhere."""
