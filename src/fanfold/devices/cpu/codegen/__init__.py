"""Writes a kernel as LLVM IR in which a gang of records runs in lockstep, one to a lane."""
