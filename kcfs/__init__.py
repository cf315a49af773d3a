"""kcfs"""
