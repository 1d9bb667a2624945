"""Findings as terminal text, Markdown, HTML, SARIF, JUnit and reproducers."""
