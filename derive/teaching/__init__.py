"""Lessons, grading and exercises."""
