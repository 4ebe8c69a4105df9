"""Stream state as each format stored it, with the topology that made it."""
