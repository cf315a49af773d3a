"""Ablation studies: variants of a model, trained over several seeds and compared."""
