"""Fast, checked object-detection ops for MindSpore."""
