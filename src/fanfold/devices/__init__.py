"""The devices that run jobs. None imports another."""
