"""From a weights file to something that predicts."""
