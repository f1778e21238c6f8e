"""Connections, migrations, durability and the private development cluster."""
