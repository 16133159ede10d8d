"""All that a user's own files can say. This layer knows nothing of datasets."""
