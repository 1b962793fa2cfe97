"""The derivation: pieces and kinks, recorded differentiation, the form in y, the rule."""
