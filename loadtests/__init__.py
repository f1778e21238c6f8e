"""Benchmarks. `./run bench --help` lists the options; scenarios.py is the place to add one."""
