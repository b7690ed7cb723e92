"""TF Serving's files, and a client for its REST API."""

TIMEOUT = 30.0
"""Seconds that a client waits, which is how long TF Serving gives a REST request by default."""
