"""Templates of the subgraphs that optimisers look for, with variations and near misses."""
