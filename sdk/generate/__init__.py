"""Generates the SDKs' types and methods from docs/openrpc.json."""
