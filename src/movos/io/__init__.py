"""Reading and writing videos, images, masks and overlays."""
