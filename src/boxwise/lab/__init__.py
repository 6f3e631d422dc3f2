"""Lab campaigns: studies whose experiments are run by hand and recorded in spreadsheets."""
