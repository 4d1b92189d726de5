"""One self-contained HTML page for a report. It has no script and makes no request."""
