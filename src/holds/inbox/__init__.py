"""Processors' messages: applied at once if they can be, and kept until they can."""
