"""Reading and writing videos, pictures, masks and overlays."""
