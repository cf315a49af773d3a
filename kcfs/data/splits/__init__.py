"""Splits that share no image and no ground."""
