"""Oriented R-CNN (Xie et al., 2021), the detector of ORCNN-X."""
