"""What the service counts, for Prometheus and for the console's charts.

meter        this process's counts of requests
workers      adds up the processes of one node, without the database
history      keeps all nodes' figures by the minute and by the hour
gauges       the state of the ledger, its queues and its servers
exposition   all of it in Prometheus's format
"""
