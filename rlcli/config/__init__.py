"""YAML and overrides into frozen, validated settings."""
