"""What a lesson says, section by section. No markup here."""
