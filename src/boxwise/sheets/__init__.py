"""Reading and writing CSV and xlsx files, and converting their rows to and from trials."""
