"""Scoring detections against labels, and showing the result."""
