"""Text to SymPy and back: functions, parser, catalogue, exact evaluation and printing."""
