"""The papers' methods, and keyframe selection, which joins one to a tracker."""
