"""The hold rule and what it needs. Pure: no I/O, and no clock."""
