"""Making, checking, stepping and restoring Gymnasium environments."""
