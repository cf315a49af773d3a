"""Box conventions and overlap measures."""
