"""Linear functions and their feature maps."""
