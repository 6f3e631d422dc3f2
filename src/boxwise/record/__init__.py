"""What has happened in a study: its events, and the trials and ledger that they add up to."""
