"""Per operator family: its legal operands and attributes, its hazards and its kernel."""
