"""The bases of users' torch agents: they write a loss, and these do the rest with the built-in parts."""
