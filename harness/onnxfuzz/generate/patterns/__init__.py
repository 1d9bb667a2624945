"""The shapes of graph that optimisers look for, as templates that vary and nearly miss."""
