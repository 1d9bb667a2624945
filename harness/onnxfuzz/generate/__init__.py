"""Values, shapes, graphs, rewrite patterns and mutation."""
