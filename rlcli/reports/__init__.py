"""Results for people to read: tables, pages and figures."""
