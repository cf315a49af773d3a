"""From a checkpoint and images to detections, and on to files."""
