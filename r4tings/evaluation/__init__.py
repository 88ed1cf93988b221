"""Splitting ratings, and scoring predictions and lists."""
