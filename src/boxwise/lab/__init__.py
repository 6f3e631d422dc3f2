"""Campaigns that are run from spreadsheets."""
