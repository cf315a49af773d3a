"""From label files and images, as users have them, to samples and training batches."""
