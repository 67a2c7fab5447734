"""Figures of counts."""
