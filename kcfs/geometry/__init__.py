"""Box conventions and overlap measures. Tensors in, tensors out."""
