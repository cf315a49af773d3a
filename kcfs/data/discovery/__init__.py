"""Finding a dataset's files, and pairing its images with their labels."""
