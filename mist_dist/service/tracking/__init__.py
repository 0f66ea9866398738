"""Recording a run in MLflow."""
