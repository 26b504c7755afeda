"""`featureproof init`: generating a project file from source tables and the user's answers."""
