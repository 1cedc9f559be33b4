"""Runs tailrace and a peer in turns on the same work, and compares their medians. run.sh starts it."""
