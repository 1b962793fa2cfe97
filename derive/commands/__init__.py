"""One module for each group of commands. SymPy is imported only once a command runs."""
