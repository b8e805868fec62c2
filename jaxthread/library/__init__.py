"""Finding the best templates for a query."""
