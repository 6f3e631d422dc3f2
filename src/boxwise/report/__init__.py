"""Views of a study: one HTML file, Plotly figures, and a DataFrame."""

from boxwise.report.file import write_report
from boxwise.report.sections import figures
from boxwise.report.table import trial_frame

__all__ = ["figures", "trial_frame", "write_report"]
