"""Sharing a job's spans among workers, so that it ends as a sequential loop would."""
