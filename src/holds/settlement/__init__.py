"""Paying merchants what they are owed."""
