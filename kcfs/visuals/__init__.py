"""Boxes on pictures, and plots of labels."""
