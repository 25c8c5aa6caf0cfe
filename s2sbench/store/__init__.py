"""Model directories and run folders on disk. Imports no torch."""
