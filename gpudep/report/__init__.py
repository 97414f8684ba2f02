"""Self-contained HTML reports of results."""

from gpudep.report.page import check_report_path, write_report

__all__ = ["check_report_path", "write_report"]
