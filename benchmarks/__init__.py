"""Speed and memory, measured side by side. `make bench` prints one table."""
