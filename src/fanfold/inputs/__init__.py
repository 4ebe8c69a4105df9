"""What a job reads: each kind of input becomes a `Source`, which gives the record at a position."""
