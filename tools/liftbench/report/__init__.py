"""Renderings of one comparison."""
