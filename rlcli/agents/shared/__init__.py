"""The parts that several agents are built from."""
