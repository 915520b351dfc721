"""The page. Its routes and their JSON are internal, and may change in any release."""
