# For plain `dagster dev`. It loads the project that FEATUREPROOF_PROJECT names, or else ./featureproof.yaml,
# or else the demo. `featureproof ui` also shows past runs and starts MLflow.
load_from:
  - python_module:
      module_name: featureproof.orchestration.definitions
      location_name: featureproof
