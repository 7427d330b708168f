name: mountgate
description: Replay manifests, or judge a teardown, a volume writer, a CSI plugin or a node, on real mounts
inputs:
  replay:
    description: Manifests or directories, one on each line. Runs `mountgate replay`, and not `check`.
  teardown-cmd:
    description: A reset or uninstall command
  writer-cmd:
    description: A volume writer
  csi-cmd:
    description: A CSI node plugin
  csi-volume:
    description: Kubernetes YAML with the volumes to ask it for
  driver:
    description: A node that speaks the driver protocol
  kubelet:
    description: A directory with kubelet, kube-apiserver and etcd
  kubernetes:
    description: A real release, such as 1.34
  oci-runtime:
    description: An OCI runtime, for the real kubelet to use in place of runc
  sut:
    description: A built-in implementation
  setup-cmd:
    description: Run in the node first
  baseline:
    description: A file of known failures
  level:
    description: core or strict
    default: core
  select:
    description: A -k expression
  arguments:
    description: Further arguments for the command, one on each line
  reports:
    description: The directory for report.json, report.xml, and report.html or report.sarif
    default: mountgate-reports
outputs:
  verdict:
    description: accepted, rejected or inconclusive
    value: ${{ steps.gate.outputs.verdict }}
runs:
  using: composite
  steps:
    - id: gate
      shell: bash
      # Inputs go through the environment, so that no shell but the node's ever parses them.
      env:
        OPTION_teardown_cmd: ${{ inputs.teardown-cmd }}
        OPTION_writer_cmd: ${{ inputs.writer-cmd }}
        OPTION_csi_cmd: ${{ inputs.csi-cmd }}
        OPTION_csi_volume: ${{ inputs.csi-volume }}
        OPTION_driver: ${{ inputs.driver }}
        OPTION_kubelet: ${{ inputs.kubelet }}
        OPTION_kubernetes: ${{ inputs.kubernetes }}
        OPTION_oci_runtime: ${{ inputs.oci-runtime }}
        OPTION_sut: ${{ inputs.sut }}
        OPTION_setup_cmd: ${{ inputs.setup-cmd }}
        OPTION_baseline: ${{ inputs.baseline }}
        OPTION_level: ${{ inputs.level }}
        REPLAY: ${{ inputs.replay }}
        SELECT: ${{ inputs.select }}
        ARGUMENTS: ${{ inputs.arguments }}
        REPORTS: ${{ inputs.reports }}
      run: '"$GITHUB_ACTION_PATH/.github/gate.sh"'
