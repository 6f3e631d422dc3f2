"""What is believed, given the record: scores, costs, feasibility and curves."""
