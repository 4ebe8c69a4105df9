"""The six jobs of "Map-reduce as a Programming Model for Custom Computing Machines", on an ECP5."""
