"""From samples to what the network is shown."""
