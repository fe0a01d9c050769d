"""Results for people to read: tables for the terminal, and an HTML page."""
