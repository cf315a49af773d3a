"""Errors, files, devices and progress: what every other layer stands on."""
