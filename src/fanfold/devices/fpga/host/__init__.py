"""The host's side: one driver, for a simulation and for a board."""
