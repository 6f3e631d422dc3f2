"""What is believed, given the record: fitted models, quotes of cost, and the search for the best point."""
