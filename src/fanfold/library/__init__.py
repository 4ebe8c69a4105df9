"""Source in the kernel language: compiled into mappers, and callable as plain Python."""
