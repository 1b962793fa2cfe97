"""Jinja layouts for generated modules and lessons."""
