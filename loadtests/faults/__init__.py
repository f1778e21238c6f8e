"""Breaks a running system of real processes, and checks that nothing which was acknowledged is lost.

system      starts it all on loopback: etcd, three Patroni members, Redis and two service nodes
wires       the nodes' connections to PostgreSQL, which can be cut at a chosen moment
clients     run card lifecycles, and record every answer
injuries    the faults
checks      compare the answers with the ledger
"""
