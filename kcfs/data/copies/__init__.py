"""Recognising copies of an image by their pixels."""
