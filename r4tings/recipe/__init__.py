"""What a recommender does, as plain frozen objects. Nothing here imports Spark."""
