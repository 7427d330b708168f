- id: mountgate-replay
  name: mountgate replay
  description: Mount each workload's volumes for real, and report what will break
  entry: mountgate replay --allow-empty
  language: python
  types_or: [yaml, json]
  exclude: (^|/)templates/  # Helm's are not manifests until they are rendered.
  require_serial: true
