"""From a mapper, a reducer and a source to work that the scheduler can run."""
