"""One gapless order for committed records, and what is built on it: seals, snapshots, events, read models."""
