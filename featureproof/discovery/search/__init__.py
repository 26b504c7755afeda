"""`featureproof suggest`: a feature search that uses only rows on which the ablation is not evaluated."""
