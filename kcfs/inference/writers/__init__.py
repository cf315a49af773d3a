"""From detections to files."""
