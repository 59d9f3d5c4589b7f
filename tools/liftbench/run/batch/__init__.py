"""Carries a plan out: its preflight, its trials in order, and what it leaves behind."""
