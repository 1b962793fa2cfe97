"""From programs to checked modules on disk."""
