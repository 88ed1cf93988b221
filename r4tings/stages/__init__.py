"""The Spark ML stages. Saved pipelines name these modules, so they do not move."""
