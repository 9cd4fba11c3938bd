"""A mirror of the run in an MLflow tracker."""
