"""The report as plain text, for a dictation system."""

from LungCADLib.reports import wording
from LungCADLib.reports.content import Facts, Report

# Dictation systems keep to ASCII; names and notes are left as they are.
PLAIN = str.maketrans({"\N{MULTIPLICATION SIGN}": "x", "³": "3"})


def report_text(report: Report) -> str:
    findings = report.findings
    nodules = [
        f"{report.title(nodule)}\n{_lines(report.facts(nodule), '  ')}"
        for nodule in findings.nodules
    ]
    warnings = "\n".join(f"- {warning}" for warning in report.timeline.warnings)
    impression = "\n".join(
        f"{number}. {line}" for number, line in enumerate(report.impression(), 1)
    )
    sections = [
        report.status_line,
        _lines(report.heading()),
        warnings and f"WARNINGS\n{warnings}",
        "FINDINGS\n" + ("\n\n".join(nodules) or wording.scan_result(findings)),
        f"IMPRESSION\n{impression.translate(PLAIN)}",
        " ".join(
            filter(
                None,
                (
                    findings.score_basis if nodules else "",
                    f"{report.software}.",
                    wording.RESEARCH_USE,
                ),
            )
        ),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _lines(facts: Facts, indent: str = "") -> str:
    # Further lines of a note are indented, so that none can pass for a heading.
    return "\n".join(
        f"{indent}{title}: "
        + f"\n{indent}    ".join(
            (text if title in ("Note", "Patient") else text.translate(PLAIN)).splitlines()
        )
        for title, text in facts
    )
