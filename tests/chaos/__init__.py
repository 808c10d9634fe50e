"""Breaks real workers and servers, and audits what the sinks hold."""
