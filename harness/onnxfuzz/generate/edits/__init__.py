"""The edits that change a valid use of an operator or a template in one respect."""
