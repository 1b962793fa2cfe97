"""How a document is written out. No mathematics here."""
