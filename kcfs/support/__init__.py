"""Errors, files, options, logging and processes: what every other package stands on."""
