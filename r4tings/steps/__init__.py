"""Running a recipe's steps on Spark. The stages, the model and the job all call these functions."""
